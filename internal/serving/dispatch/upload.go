package dispatch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/serving/spool"
)

// Once the response is complete, lastWrite is how long the end of a body may
// take to reach the instance, and lastRead how long its caller may pause.
const lastWrite, lastRead = 10 * time.Millisecond, 500 * time.Millisecond

// diskPause is how often an upload checks whether other bodies have left room on the disk.
const diskPause = 100 * time.Millisecond

var errNoRoom = errors.New("there is no room to hold the body")

// An upload is a request's body that is too large, or too slow, to be read before anything else.
// A nil upload has nothing to send.
//
// One goroutine receives the body from the client, at first into a spool. Once the request has a slot, a second goroutine
// sends the instance what the spool has. From then on the first goroutine sends the rest as it receives it.
// The response is read meanwhile, since a function may answer as it reads.
type upload struct {
	x      *exchange
	client *http.ResponseController
	spool  *spool.Spool
	// instance is set once the request has a slot.
	instance atomic.Pointer[conn]
	// isDirect is set once the spool is no longer used. Only the first goroutine uses it.
	isDirect bool
	// receiving ends when the client fails to send the body, with the reason, or when the exchange no longer wants it.
	receiving context.Context
	stop      context.CancelCauseFunc
	// received and spoolSent are closed as the goroutines end. spoolSent is nil until the second has begun.
	received, spoolSent chan struct{}

	bytes atomic.Int64 // that have been received
	whole atomic.Bool
	// progressAt is when the client last completed another leastProgress bytes, or when it began.
	progressAt atomic.Pointer[time.Time]
	caughtUp   atomic.Bool // the instance has been sent all that has come
	readErr    atomic.Pointer[error]
	writeErr   error // valid once both goroutines have ended
}

func (x *exchange) startUpload() *upload {
	u := &upload{x: x, client: http.NewResponseController(x.w), spool: x.newSpool(), received: make(chan struct{})}
	u.receiving, u.stop = context.WithCancelCause(x.r.Context())
	u.progressAt.Store(new(time.Now()))
	_ = u.client.EnableFullDuplex()
	go func() {
		defer close(u.received)
		err := u.receive()
		if !errors.Is(err, io.EOF) {
			u.fail(err)
			if u.isDirect {
				u.breakOff(err)
			}
		}
		u.spool.End(err)
	}()
	return u
}

// fail ends the upload for a reason on the client's side. The first reason counts.
func (u *upload) fail(why error) {
	if !errors.Is(why, errUnwanted) {
		u.readErr.CompareAndSwap(nil, &why)
	}
	u.stop(why)
}

var errUnwanted = errors.New("the rest of the body is not wanted")

// interrupt fails the upload from another goroutine, and wakes the one that waits for the client.
func (u *upload) interrupt(why error) {
	u.fail(why)
	_ = u.client.SetReadDeadline(time.Now())
}

// receive returns io.EOF once it has the whole body.
func (u *upload) receive() error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	body := u.x.opts.Limits.RequestBody.Reader(u.x.r.Body)
	for {
		// Set the deadline before checking for an interruption, or it could overwrite the deadline that interrupt sets.
		_ = u.client.SetReadDeadline(time.Now().Add(u.x.silence))
		if err := context.Cause(u.receiving); err != nil {
			return err
		}
		n, err := body.Read(buffer[:])
		if err != nil && err != io.EOF {
			if errors.Is(context.Cause(u.receiving), errUnwanted) {
				return errUnwanted
			}
			return err
		}
		if total := u.bytes.Add(int64(n)); total/leastProgress > (total-int64(n))/leastProgress {
			u.progressAt.Store(new(time.Now()))
		}
		u.whole.Store(err == io.EOF)
		if passErr := u.pass(buffer[:n], err == io.EOF); passErr != nil {
			return passErr
		}
		if err == io.EOF {
			u.x.queue.returnTurn(u)
			return io.EOF
		}
	}
}

// pass puts a piece of the body in the spool, or sends it to the instance if the request has a slot.
func (u *upload) pass(data []byte, isLast bool) error {
	for waited := time.Duration(0); u.instance.Load() == nil; waited += diskPause {
		if u.spool.Offer(data) == spool.Taken {
			return nil
		}
		if waited >= u.x.silence {
			return errNoRoom
		}
		select {
		case <-u.spool.Drained():
		case <-time.After(diskPause):
		case <-u.receiving.Done():
			return context.Cause(u.receiving)
		}
	}
	if !u.isDirect {
		u.spool.End(errRestIsDirect)
		<-u.spoolSent
		u.isDirect = true
	}
	u.forward(data, isLast)
	return nil
}

var errRestIsDirect = errors.New("the rest of the body does not go through the spool")

// sendTo starts to send the body to an instance.
func (u *upload) sendTo(instance *conn) {
	u.spoolSent = make(chan struct{})
	u.instance.Store(instance)
	u.caughtUp.Store(true)
	go func() {
		defer close(u.spoolSent)
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		for {
			n, end := u.spool.Read(buffer[:])
			isLast := errors.Is(end, io.EOF)
			if end != nil && !isLast && !errors.Is(end, errRestIsDirect) {
				u.breakOff(end)
				return
			}
			u.forward(buffer[:n], isLast)
			if end != nil {
				return
			}
		}
	}()
}

// forward sends the instance a piece of the body. If the function takes no more, the piece is dropped and the
// rest is still received. Many callers do not look at a response before they have sent everything.
func (u *upload) forward(data []byte, isLast bool) {
	if u.writeErr == nil && (len(data) > 0 || isLast) {
		instance := u.instance.Load()
		u.caughtUp.Store(false)
		_ = instance.SetDeadline(u.x.deadline())
		u.writeErr = u.send(instance, data, isLast)
	}
	u.caughtUp.Store(!isLast)
}

// breakOff tells the instance that the body will not be completed.
func (u *upload) breakOff(why error) {
	u.writeErr = why
	u.instance.Load().closeWrite()
}

func (u *upload) send(to *conn, data []byte, last bool) error {
	parts := net.Buffers{data}
	if u.x.r.ContentLength < 0 {
		parts = nil
		if len(data) > 0 {
			parts = net.Buffers{append(strconv.AppendInt(nil, int64(len(data)), 16), "\r\n"...), data, []byte("\r\n")}
		}
		if last {
			parts = append(parts, u.lastChunk())
		}
	}
	_, err := parts.WriteTo(to.Conn)
	return err
}

// lastChunk ends a chunked body, with the client's trailers.
func (u *upload) lastChunk() []byte {
	chunk := bytes.NewBufferString("0\r\n")
	_ = Passable(u.x.r.Trailer).Write(chunk)
	return append(chunk.Bytes(), "\r\n"...)
}

// failure returns what went wrong on the caller's side, if anything has.
func (u *upload) failure() error {
	if u == nil || u.readErr.Load() == nil {
		return nil
	}
	return *u.readErr.Load()
}

func (u *upload) awaitsCaller() bool { return u != nil && u.caughtUp.Load() }

// sentAll reports whether the instance has been sent the whole request, so
// that its connection can carry another.
func (u *upload) sentAll() bool {
	if u == nil {
		return true
	}
	if !u.whole.Load() {
		return false
	}
	timeout := time.After(lastWrite)
	for _, ended := range []chan struct{}{u.received, u.spoolSent} {
		select {
		case <-ended:
		case <-timeout:
			return false
		}
	}
	return u.writeErr == nil
}

// closeIfUnread ends the caller's connection with this response if part of the
// body may be left on it, where it would be taken for the next request.
func (u *upload) closeIfUnread() {
	if u != nil && (!u.whole.Load() || u.failure() != nil) {
		u.x.w.Header().Set("Connection", "close")
	}
}

// finish waits for the goroutines, which may not outlive the handler. After a good
// response it lets the caller finish sending, for as long as it keeps on.
func (u *upload) finish(answered bool) {
	if u == nil {
		return
	}
	u.x.queue.returnTurn(u)
	if answered && !u.whole.Load() {
		_ = u.client.Flush()
		u.awaitPause()
	}
	u.closeIfUnread()
	if u.whole.Load() {
		u.fail(errUnwanted)
	} else {
		u.interrupt(errUnwanted)
	}
	<-u.received
	if u.spoolSent != nil {
		<-u.spoolSent
	}
	u.spool.Release()
	if errors.As(u.failure(), new(*limit.Exceeded)) {
		// net/http reads up to 256 KiB more of a body before it closes the connection. If that read
		// failed at once, a caller that is still sending would get a reset in place of its 413.
		_ = u.client.SetReadDeadline(u.x.deadline())
	}
}

// awaitPause returns once the body has ended, or its client has sent nothing for a while.
func (u *upload) awaitPause() {
	for before := int64(-1); before != u.bytes.Load(); {
		before = u.bytes.Load()
		select {
		case <-u.received:
			return
		case <-time.After(lastRead):
		}
	}
}

// clientFailure explains a request whose body could not be read.
func clientFailure(err error) *failure.Error {
	switch {
	case errors.As(err, new(*limit.Exceeded)):
		return failure.BodyTooLarge.New("the request is %v", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return failure.Timeout.New("the request's body stopped arriving")
	case errors.Is(err, errCrowdedOut):
		return failure.CapacityExceeded.New("the server has too many unfinished uploads (an eighth of its --max-connections)")
	case errors.Is(err, errNoRoom):
		return failure.CapacityExceeded.New("the function has too many uploads waiting (the server's --max-buffered-bodies)")
	}
	return failure.BadRequest.New("the request's body could not be read").Because(err.Error())
}
