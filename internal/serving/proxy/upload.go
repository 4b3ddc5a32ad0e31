package proxy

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
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/spool"
)

const (
	// finalWriteTimeout is how long the end of a request's body may take to reach the instance, once the response is complete.
	finalWriteTimeout = 10 * time.Millisecond
	// finalReadTimeout is how long a client may pause in sending a request's body, once the response is complete.
	finalReadTimeout = 500 * time.Millisecond
	// diskRetryInterval is how often an upload checks whether other bodies have freed space on the disk.
	diskRetryInterval = 100 * time.Millisecond
)

var (
	errNoDiskSpace = errors.New("there is no room to hold the body")
	// errBodyNotNeeded stops an upload whose exchange has ended. It does not count as a failure of the client.
	errBodyNotNeeded = errors.New("the rest of the body is not needed")
	// errSpoolBypassed closes an upload's spool when the rest of the body is to be sent directly to the instance.
	errSpoolBypassed = errors.New("the rest of the body does not go through the spool")
)

// An upload streams a request's body to an instance. It is used for a body that is larger than one buffer, or of unknown length.
// A nil upload stands for a request with no body to stream.
//
// The receiving goroutine reads the body from the client, at first into a spool. Once the request has a slot, the sending goroutine
// copies the spool to the instance. When the spool is empty, the receiving goroutine writes the rest of the body directly to the instance.
// The request's own goroutine reads the response at the same time, because a function may answer while it is still reading.
type upload struct {
	exchange *exchange
	client   *http.ResponseController
	spool    *spool.Spool
	// turn is the upload's permission to take a slot before its whole body has arrived.
	turn *dispatch.Turn
	// instance is the connection to the instance. It is nil until the request has a slot.
	instance atomic.Pointer[conn]
	// isDirect is set once the body bypasses the spool. Only the receiving goroutine uses this field.
	isDirect bool
	// receiving is cancelled, with the cause, if the client fails to send the body, or if the exchange no longer needs the body.
	receiving     context.Context
	stopReceiving context.CancelCauseFunc
	// received is closed when the receiving goroutine ends.
	received chan struct{}
	// spoolSent is closed when the sending goroutine ends. It is nil until that goroutine is started.
	spoolSent chan struct{}

	receivedBytes atomic.Int64
	// isComplete is set once the whole body has been received from the client.
	isComplete atomic.Bool
	// progressAt is when the client last completed another dispatch.MinProgress bytes, or else when the upload began.
	progressAt atomic.Pointer[time.Time]
	// isCaughtUp is set while the instance has been sent every byte received so far, and the body has not ended.
	isCaughtUp atomic.Bool
	// readErr is the first failure on the client's side.
	readErr atomic.Pointer[error]
	// writeErr is why the instance did not get the whole body. It is valid once both goroutines have ended.
	writeErr error
}

// startUpload requests a turn from the dispatcher, and starts the goroutine that receives the body.
func (x *exchange) startUpload() *upload {
	u := &upload{
		exchange: x,
		client:   http.NewResponseController(x.w),
		spool:    x.newSpool(),
		received: make(chan struct{}),
	}
	u.receiving, u.stopReceiving = context.WithCancelCause(x.r.Context())
	u.progressAt.Store(new(time.Now()))
	_ = u.client.EnableFullDuplex()
	u.turn = x.proxy.Dispatcher.RequestTurn(x.target, u)
	go func() {
		defer close(u.received)
		err := u.receive()
		if !errors.Is(err, io.EOF) {
			u.fail(err)
			if u.isDirect {
				u.abort(err)
			}
		}
		u.spool.CloseWrite(err)
	}()
	return u
}

// fail stops receiving the body. It records the first cause as the client's failure, but never records errBodyNotNeeded.
func (u *upload) fail(cause error) {
	if !errors.Is(cause, errBodyNotNeeded) {
		u.readErr.CompareAndSwap(nil, &cause)
	}
	u.stopReceiving(cause)
}

// Interrupt fails the upload from another goroutine, and unblocks the receiving goroutine's read from the client.
func (u *upload) Interrupt(cause error) {
	u.fail(cause)
	_ = u.client.SetReadDeadline(time.Now())
}

// receive reads the body from the client, and passes each piece to the spool or the instance. It returns io.EOF after a complete body.
func (u *upload) receive() error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	body := u.exchange.proxy.Limits.RequestBody.Reader(u.exchange.r.Body)
	for {
		// Set the deadline before checking for an interruption. In the other order, this could overwrite the deadline that Interrupt sets.
		_ = u.client.SetReadDeadline(time.Now().Add(u.exchange.idleTimeout))
		if err := context.Cause(u.receiving); err != nil {
			return err
		}
		n, err := body.Read(buffer[:])
		isLast := err == io.EOF
		if err != nil && !isLast {
			if errors.Is(context.Cause(u.receiving), errBodyNotNeeded) {
				return errBodyNotNeeded
			}
			return err
		}
		u.recordProgress(int64(n))
		u.isComplete.Store(isLast)
		if err := u.spoolOrForward(buffer[:n], isLast); err != nil {
			return err
		}
		if isLast {
			u.turn.End()
			return io.EOF
		}
	}
}

// recordProgress counts bytes that were received. It updates progressAt each time the total passes a multiple of dispatch.MinProgress.
func (u *upload) recordProgress(received int64) {
	after := u.receivedBytes.Add(received)
	before := after - received
	if after/dispatch.MinProgress > before/dispatch.MinProgress {
		u.progressAt.Store(new(time.Now()))
	}
}

// spoolOrForward writes a piece of the body to the spool, or to the instance if the request has a slot.
// If the spool has no room, it waits for room or for a slot, up to the function's idle timeout.
func (u *upload) spoolOrForward(data []byte, isLast bool) error {
	var waited time.Duration
	for u.instance.Load() == nil {
		if u.spool.TryWrite(data) == spool.Written {
			return nil
		}
		if waited >= u.exchange.idleTimeout {
			return errNoDiskSpace
		}
		select {
		case <-u.spool.Drained():
		case <-time.After(diskRetryInterval):
		case <-u.receiving.Done():
			return context.Cause(u.receiving)
		}
		waited += diskRetryInterval
	}
	if !u.isDirect {
		// The instance must get all of the spooled bytes before it gets this piece.
		u.spool.CloseWrite(errSpoolBypassed)
		<-u.spoolSent
		u.isDirect = true
	}
	u.forward(data, isLast)
	return nil
}

// startSending starts the goroutine that sends the spooled part of the body to an instance.
func (u *upload) startSending(instance *conn) {
	u.spoolSent = make(chan struct{})
	u.instance.Store(instance)
	u.isCaughtUp.Store(true)
	go func() {
		defer close(u.spoolSent)
		u.sendSpool()
	}()
}

// sendSpool copies the spool to the instance, until the spool is closed and empty.
func (u *upload) sendSpool() {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		n, end := u.spool.Read(buffer[:])
		isLast := errors.Is(end, io.EOF)
		hasFailed := end != nil && !isLast && !errors.Is(end, errSpoolBypassed)
		if hasFailed {
			u.abort(end)
			return
		}
		u.forward(buffer[:n], isLast)
		if end != nil {
			return
		}
	}
}

// forward sends a piece of the body to the instance. After a write has failed, it discards each further piece.
// The body is still received in that case, because many clients do not read the response until they have sent the whole request.
func (u *upload) forward(data []byte, isLast bool) {
	if u.writeErr == nil && (len(data) > 0 || isLast) {
		instance := u.instance.Load()
		u.isCaughtUp.Store(false)
		_ = instance.SetDeadline(u.exchange.deadline())
		u.writeErr = u.writePiece(instance, data, isLast)
	}
	u.isCaughtUp.Store(!isLast)
}

// abort closes the sending half of the connection to the instance, so that the function sees that the body is incomplete.
func (u *upload) abort(cause error) {
	u.writeErr = cause
	u.instance.Load().closeWrite()
}

// writePiece writes a piece of the body to the instance. If the body's length is unknown, it uses HTTP's chunked encoding.
func (u *upload) writePiece(instance *conn, data []byte, isLast bool) error {
	var parts net.Buffers
	isChunked := u.exchange.r.ContentLength < 0
	switch {
	case !isChunked:
		parts = net.Buffers{data}
	case len(data) > 0: // an empty chunk would end the body
		sizeLine := append(strconv.AppendInt(nil, int64(len(data)), 16), "\r\n"...)
		parts = net.Buffers{sizeLine, data, []byte("\r\n")}
	}
	if isChunked && isLast {
		parts = append(parts, u.lastChunk())
	}
	_, err := parts.WriteTo(instance.Conn)
	return err
}

// lastChunk returns the bytes that end a chunked body, including the client's trailers.
func (u *upload) lastChunk() []byte {
	chunk := bytes.NewBufferString("0\r\n")
	_ = ForwardableHeaders(u.exchange.r.Trailer).Write(chunk)
	return append(chunk.Bytes(), "\r\n"...)
}

// failure returns the error that stopped the body from being received, or nil. The upload may be nil.
func (u *upload) failure() error {
	if u == nil || u.readErr.Load() == nil {
		return nil
	}
	return *u.readErr.Load()
}

// IsStarved implements [dispatch.Upload].
func (u *upload) IsStarved() bool { return u.isCaughtUp.Load() }

// Received implements [dispatch.Upload].
func (u *upload) Received() int64 { return u.receivedBytes.Load() }

// ProgressAt implements [dispatch.Upload].
func (u *upload) ProgressAt() time.Time { return *u.progressAt.Load() }

// isFullySent reports whether the instance has been sent the whole body, so that the connection can be reused for another request.
// It waits up to finalWriteTimeout for the last write. The upload may be nil.
func (u *upload) isFullySent() bool {
	if u == nil {
		return true
	}
	if !u.isComplete.Load() {
		return false
	}
	timeout := time.After(finalWriteTimeout)
	for _, goroutineDone := range []chan struct{}{u.received, u.spoolSent} {
		select {
		case <-goroutineDone:
		case <-timeout:
			return false
		}
	}
	return u.writeErr == nil
}

// closeIfUnread sets "Connection: close" on the response if part of the request's body may be unread.
// Otherwise the server would take the unread bytes for the client's next request. The upload may be nil.
func (u *upload) closeIfUnread() {
	if u == nil || u.exchange.r.ProtoMajor > 1 {
		return // in HTTP/2, the request's stream ends by itself
	}
	if !u.isComplete.Load() || u.failure() != nil {
		u.exchange.w.Header().Set("Connection", "close")
	}
}

// finish stops the upload, and waits for its goroutines, which must not outlive the HTTP handler.
// If the function has answered, finish first lets the client send the rest of the body, for as long as the client does not pause.
func (u *upload) finish(wasAnswered bool) {
	u.turn.End()
	if wasAnswered && !u.isComplete.Load() {
		_ = u.client.Flush()
		u.awaitEndOrPause()
	}
	u.closeIfUnread()
	if u.isComplete.Load() {
		u.fail(errBodyNotNeeded)
	} else {
		u.Interrupt(errBodyNotNeeded)
	}
	<-u.received
	if u.spoolSent != nil {
		<-u.spoolSent
	}
	u.spool.Release()
	if errors.As(u.failure(), new(*limit.ExceededError)) {
		// Undo the deadline that Interrupt set. The server reads up to 256 KiB more of a body before it closes the connection.
		// If that read failed at once, a client that is still sending would get a connection reset instead of its 413 response.
		_ = u.client.SetReadDeadline(u.exchange.deadline())
	}
}

// awaitEndOrPause waits until the body has ended, or until the client has sent nothing for finalReadTimeout.
func (u *upload) awaitEndOrPause() {
	for {
		before := u.receivedBytes.Load()
		select {
		case <-u.received:
			return
		case <-time.After(finalReadTimeout):
		}
		if u.receivedBytes.Load() == before {
			return
		}
	}
}

// clientFailure converts an error from reading a request's body into the failure that the client is sent.
func clientFailure(err error) *failure.Error {
	switch {
	case errors.As(err, new(*limit.ExceededError)):
		return failure.BodyTooLarge.New("the request is %v", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return failure.Timeout.New("the request's body stopped arriving")
	case errors.Is(err, dispatch.ErrTooManyUploads):
		return failure.CapacityExceeded.New("the server has too many unfinished uploads (an eighth of its --max-connections)")
	case errors.Is(err, errNoDiskSpace):
		return failure.CapacityExceeded.New("the function has too many uploads waiting (the server's --max-buffered-bodies)")
	}
	return failure.BadRequest.New("the request's body could not be read").WithDetail(err.Error())
}
