package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/stokefn/stoke/internal/serving/spool"
)

const (
	// maxClientLag limits the total time that an instance waits for a slow client. After that time, the rest of the response goes to a spool.
	maxClientLag = 20 * time.Millisecond
	// clientStallTimeout is how long an instance waits for a client that reads nothing, while the disk has no room for the response.
	clientStallTimeout = 2 * time.Second
)

var errBodyIncomplete = errors.New("the instance sent only a part of the body")

// A download sends a response's body to the client. It buffers the body for a slow client, so that the instance's slot is freed early.
//
// A body that arrives in one read is kept in onlyPiece, and is sent after the slot has been released.
// Any other body is sent by a second goroutine. That goroutine copies directly from the instance while the client keeps up.
// Once the client lags, the request's goroutine copies from the instance to a spool, and the second goroutine sends from the spool.
type download struct {
	onlyPiece []byte
	spool     *spool.Spool
	// done is closed when the sending goroutine ends.
	done chan struct{}
	// hasFailed is set if the sending goroutine could not send the body. It is valid once done is closed.
	hasFailed bool
	trailers  http.Header
	// isComplete is set once the whole body has been read from the instance.
	isComplete bool
	// isCutOff is set if the server has ended the response because it is stopping.
	isCutOff atomic.Bool
}

// A piece is the result of one read from a response's body.
type piece struct {
	data []byte
	// end is set only on the last piece. It is io.EOF if the body is complete, and otherwise the error of the read.
	end error
}

// relayResponse reads a response from the instance, and starts to send it to the client. It reports whether it read the whole body.
// The caller must call finishDownload afterwards, which waits until the client has been sent the body.
func (x *exchange) relayResponse(c *conn, resp *http.Response) (isComplete bool, err error) {
	x.copyResponseHeaders(resp.Header)
	x.upload.closeIfUnread()
	x.w.WriteHeader(resp.StatusCode)
	if resp.Body == http.NoBody {
		return true, nil
	}
	// A response of known length is read to its end, even if the client hangs up. A response of unknown length may never end,
	// so its connection is closed if the client hangs up. That is how the function learns that the client has gone.
	if resp.ContentLength < 0 {
		stopClosing := context.AfterFunc(x.r.Context(), c.close)
		defer stopClosing()
		cancelCutOff := x.endStreamAtShutdown(c)
		defer cancelCutOff()
	}

	// If no part of the body has arrived yet, the first piece stays empty, so that the headers are sent without waiting for the body.
	var first piece
	if c.reader.Buffered() > 0 {
		first = x.readPiece(c, resp, x.buffer[:])
	}
	end := first.end
	if errors.Is(end, io.EOF) {
		x.download.onlyPiece = first.data
	} else {
		end = x.startDownload(c, resp, first)
	}
	return x.spoolRestOfBody(c, resp, end)
}

// spoolRestOfBody copies the unread part of a response's body from the instance to the download's spool.
// end is the end of the body if the body has ended already, and otherwise nil. It reports whether the whole body was read.
func (x *exchange) spoolRestOfBody(c *conn, resp *http.Response, end error) (isComplete bool, err error) {
	hasUnknownLength := resp.ContentLength < 0
	isClientGone := false
	for {
		switch {
		case hasUnknownLength && (isClientGone || x.r.Context().Err() != nil):
			return false, errCallerGone
		case errors.Is(end, io.EOF):
			x.download.trailers = resp.Trailer
			x.download.isComplete = true
			return true, nil
		case end != nil && (x.slot.IsExpired() || x.download.isCutOff.Load()):
			return false, errorAfterCutOff(resp)
		case end != nil:
			return false, end
		}
		next := x.readPiece(c, resp, x.buffer[:])
		end = next.end
		if len(next.data) > 0 && !isClientGone {
			isClientGone = !x.spoolForClient(next.data)
		}
	}
}

func (x *exchange) readPiece(c *conn, resp *http.Response, buffer []byte) piece {
	// A read of buffered bytes does not block, so it needs no deadline. A chunked body may need more than what is buffered.
	if resp.ContentLength < 0 || c.reader.Buffered() == 0 {
		_ = c.SetReadDeadline(x.deadline())
	}
	n, end := resp.Body.Read(buffer)
	return piece{data: buffer[:n], end: end}
}

// startDownload starts the goroutine that sends the body to the client, beginning with the piece first, which may be empty.
// It returns once that goroutine has stopped reading from the instance. If the goroutine read to the end of the body,
// the result is that end. If the client lagged or failed, the result is nil, and the caller must read the rest of the body.
func (x *exchange) startDownload(c *conn, resp *http.Response, first piece) error {
	d := &x.download
	d.spool = x.newSpool()
	d.done = make(chan struct{})
	stoppedReading := make(chan error, 1)
	go func() {
		defer close(d.done)
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		// Copy the first piece out of x.buffer, which the request's goroutine reuses if the client lags.
		first.data = append(buffer[:0], first.data...)
		readNext := func() piece { return x.readPiece(c, resp, buffer[:]) }
		reachedEnd, err := x.sendDirectly(first, readNext, stoppedReading)
		if !reachedEnd && err == nil {
			err = x.sendSpool(buffer[:])
		}
		d.hasFailed = err != nil
	}()
	return <-stoppedReading
}

// sendDirectly copies the body from the instance to the client, until the body ends, a write fails, or the client lags by maxClientLag.
// It sends exactly one value on stoppedReading: the body's end if it read that far, and otherwise nil.
// If the client lags, a timer sends the nil at once, even while a write is still blocked.
func (x *exchange) sendDirectly(current piece, readNext func() piece, stoppedReading chan<- error) (reachedEnd bool, err error) {
	// The timer is created stopped. It runs only during writes to the client.
	lagTimer := time.AfterFunc(time.Hour, func() { stoppedReading <- nil })
	lagTimer.Stop()
	var lag time.Duration
	for current.end == nil {
		began := time.Now()
		lagTimer.Reset(maxClientLag - lag)
		err := x.sendToClient(current)
		lag += time.Since(began)
		hasLagged := !lagTimer.Stop()
		if hasLagged {
			return false, err
		}
		if err != nil {
			stoppedReading <- nil
			return false, err
		}
		current = readNext()
	}
	stoppedReading <- current.end
	return true, x.sendToClient(current)
}

// sendSpool copies the download's spool to the client, until the spool is closed and empty.
func (x *exchange) sendSpool(buffer []byte) error {
	for {
		n, end := x.download.spool.Read(buffer)
		err := x.sendToClient(piece{data: buffer[:n], end: end})
		switch {
		case err != nil:
			return err
		case errors.Is(end, io.EOF), errors.Is(end, errBodyIncomplete):
			return nil
		case end != nil:
			return end
		}
	}
}

// sendToClient writes a piece of the body to the client, and flushes the piece unless it completes the body.
func (x *exchange) sendToClient(p piece) error {
	client := http.NewResponseController(x.w)
	_ = client.SetWriteDeadline(x.deadline())
	// Check only after setting the deadline. In the other order, this could overwrite the deadline that a cut-off has just set.
	if x.download.isCutOff.Load() {
		_ = client.SetWriteDeadline(time.Now().Add(cutOffWriteTimeout))
	}
	if _, err := x.w.Write(p.data); err != nil {
		return err
	}
	if errors.Is(p.end, io.EOF) {
		return nil // the server sends the last piece together with the end of the response
	}
	return client.Flush()
}

// spoolForClient writes data to the download's spool, and waits for room if necessary. It reports false if the client has gone.
// It disconnects a client that reads nothing for clientStallTimeout while the disk is full.
func (x *exchange) spoolForClient(data []byte) bool {
	d := &x.download
	for {
		select {
		case <-d.done:
			return false
		default:
		}
		var stalled <-chan time.Time
		switch d.spool.TryWrite(data) {
		case spool.Written:
			return true
		case spool.DiskFull:
			stalled = time.After(clientStallTimeout)
		}
		select {
		case <-d.spool.Drained():
		case <-d.done:
		case <-stalled:
			d.spool.CloseWrite(errCallerGone)
			// A deadline in the past interrupts the sending goroutine's blocked write.
			_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now())
			return false
		}
	}
}

// finishDownload sends the client the rest of the body, and the trailers. It is called after the slot has been released.
// It reports false if the sending goroutine failed.
func (x *exchange) finishDownload() bool {
	d := &x.download
	client := http.NewResponseController(x.w)
	if d.spool != nil {
		end := errBodyIncomplete
		if d.isComplete {
			end = io.EOF
		}
		d.spool.CloseWrite(end)
		<-d.done
		d.spool.Release()
	} else if len(d.onlyPiece) > 0 {
		_ = client.SetWriteDeadline(x.deadline())
		_, _ = x.w.Write(d.onlyPiece) // if the write fails, the server closes the connection
	}
	if len(d.trailers) > 0 {
		// Flushing forces chunked encoding. Otherwise the server would give a short body a Content-Length, and could not send trailers.
		_ = client.Flush()
		for name, values := range d.trailers {
			x.w.Header()[http.TrailerPrefix+name] = values
		}
	}
	return !d.hasFailed
}
