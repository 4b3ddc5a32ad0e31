package dispatch

import (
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
)

// Once the response is complete, lastWrite is how long the end of a body may
// take to reach the instance, and lastRead how long its caller may pause.
const lastWrite, lastRead = 10 * time.Millisecond, 500 * time.Millisecond

// An upload sends a request's body on while the response is read, since a
// function may answer as it reads. A nil upload is one with nothing to send.
type upload struct {
	x      *exchange
	to     *conn
	client *http.ResponseController
	done   chan struct{}

	reading  atomic.Bool // it waits for the caller
	readAll  atomic.Bool
	moved    atomic.Bool // it has read more
	stopped  atomic.Bool
	readErr  atomic.Pointer[error]
	writeErr error // valid once done
}

func (x *exchange) startUpload(to *conn) *upload {
	u := &upload{x: x, to: to, client: http.NewResponseController(x.w), done: make(chan struct{})}
	_ = u.client.EnableFullDuplex()
	go u.run()
	return u
}

func (u *upload) run() {
	defer close(u.done)
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	body := u.x.opts.Limits.RequestBody.Reader(u.x.r.Body)
	for {
		// In this order, finish either is seen here or overrides the deadline.
		if _ = u.client.SetReadDeadline(u.x.deadline()); u.stopped.Load() {
			return
		}
		u.reading.Store(true)
		n, err := body.Read(buffer[:])
		if err != nil && err != io.EOF {
			u.readErr.Store(&err)
			u.to.closeWrite()
			return
		}
		u.reading.Store(false)
		u.moved.Store(true)
		u.readAll.Store(err == io.EOF)

		// If the function will take no more, the rest is still read: many
		// callers do not look at a response before they have sent everything.
		if u.writeErr == nil {
			_ = u.to.SetDeadline(u.x.deadline())
			u.writeErr = u.send(buffer[:n], err == io.EOF)
		}
		if err == io.EOF {
			return
		}
	}
}

func (u *upload) send(data []byte, last bool) error {
	parts := net.Buffers{data}
	if u.x.r.ContentLength < 0 {
		parts = nil
		if len(data) > 0 {
			parts = net.Buffers{append(strconv.AppendInt(nil, int64(len(data)), 16), "\r\n"...), data, []byte("\r\n")}
		}
		if last {
			parts = append(parts, []byte("0\r\n\r\n"))
		}
	}
	_, err := parts.WriteTo(u.to.Conn)
	return err
}

// failure returns what went wrong on the caller's side, if anything has.
func (u *upload) failure() error {
	if u == nil || u.readErr.Load() == nil {
		return nil
	}
	return *u.readErr.Load()
}

func (u *upload) awaitsCaller() bool { return u != nil && u.reading.Load() }

// sentAll reports whether the instance has been sent the whole request, so
// that its connection can carry another.
func (u *upload) sentAll() bool {
	if u == nil {
		return true
	}
	if !u.readAll.Load() {
		return false
	}
	select {
	case <-u.done:
		return u.writeErr == nil
	case <-time.After(lastWrite):
		return false
	}
}

// closeIfUnread ends the caller's connection with this response if part of the
// body may be left on it, where it would be taken for the next request.
func (u *upload) closeIfUnread() {
	if u != nil && !u.readAll.Load() {
		u.x.w.Header().Set("Connection", "close")
	}
}

// finish waits for the upload, which may not outlive the handler. After a good
// response it lets the caller finish sending, for as long as it keeps on.
func (u *upload) finish(answered bool) {
	if answered && !u.readAll.Load() {
		_ = u.client.Flush()
		for moving := true; moving; moving = u.moved.Swap(false) {
			select {
			case <-u.done:
				return
			case <-time.After(lastRead):
			}
		}
	}
	if !u.readAll.Load() {
		u.closeIfUnread()
		u.stopped.Store(true)
		_ = u.client.SetReadDeadline(time.Now())
	}
	<-u.done
	if errors.As(u.failure(), new(*limit.Exceeded)) {
		// net/http reads up to 256 KiB more of a body before it closes the connection. If that read
		// failed at once, a caller that is still sending would get a reset in place of its 413.
		_ = u.client.SetReadDeadline(u.x.deadline())
	}
}

// clientFailure explains a request whose body could not be read.
func clientFailure(err error) *failure.Error {
	switch {
	case errors.As(err, new(*limit.Exceeded)):
		return failure.BodyTooLarge.New("the request is %v", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return failure.Timeout.New("the request's body stopped arriving")
	}
	return failure.BadRequest.New("the request's body could not be read").Because(err.Error())
}
