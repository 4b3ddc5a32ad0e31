package dispatch

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/stokefn/stoke/internal/serving/spool"
)

const (
	// clientLag is how long, in all, an instance waits for a client before the rest of its response goes to the spool.
	clientLag = 20 * time.Millisecond
	// clientStall is how long it waits for a client that takes nothing, when the disk has no room.
	clientStall = 2 * time.Second
)

var errCutShort = errors.New("the instance sent only a part of the body")

// A download takes a response's body to the client, so that the instance and its slot need not wait for a slow one.
type download struct {
	// A body that came in one piece is in last. A goroutine sends any other: straight from the
	// instance while the client keeps up, and after that from the spool.
	last  []byte
	spool *spool.Spool
	// ended is closed when that goroutine has sent everything, or has failed to.
	ended chan struct{}
	// broken is set, before ended is closed, if it failed.
	broken   bool
	trailers http.Header
	// whole is set once all of the body has come from the instance.
	whole bool
}

// relay reads a response from the instance, and reports whether it read it all. finishDownload must follow.
func (x *exchange) relay(c *conn, resp *http.Response, l *loan) (whole bool, err error) {
	x.copyResponseHeaders(resp.Header)
	x.upload.closeIfUnread()
	x.w.WriteHeader(resp.StatusCode)
	if resp.Body == http.NoBody {
		return true, nil
	}
	// A response of known length is read to its end even if the caller goes.
	// One that may have no end is cut off, which is how its function finds out.
	open := resp.ContentLength < 0
	if open {
		defer context.AfterFunc(x.r.Context(), c.close)()
	}

	var p piece
	if c.in.Buffered() > 0 { // otherwise the head is sent without waiting for the body
		p = x.readPiece(c, resp, x.buffer[:])
	}
	if errors.Is(p.end, io.EOF) {
		x.download.last = p.data
	} else {
		p.end = x.startDownload(p, func(buffer []byte) piece { return x.readPiece(c, resp, buffer) })
	}

	for gone := false; ; {
		switch {
		case open && (gone || x.r.Context().Err() != nil):
			return false, errCallerGone
		case errors.Is(p.end, io.EOF):
			x.download.trailers, x.download.whole = resp.Trailer, true
			return true, nil
		case p.end != nil && l.expired.Load():
			return false, endOfExpired(resp)
		case p.end != nil:
			return false, p.end
		}
		p = x.readPiece(c, resp, x.buffer[:])
		if len(p.data) > 0 && !gone {
			gone = !x.passToClient(p.data)
		}
	}
}

func (x *exchange) readPiece(c *conn, resp *http.Response, buffer []byte) piece {
	_ = c.SetReadDeadline(x.deadline())
	n, end := resp.Body.Read(buffer)
	return piece{buffer[:n], end}
}

// endOfExpired returns how a response ends whose retired instance was stopped. An event stream just ends, and
// its client connects again. Any other body is broken off, or the client would take a part for the whole.
func endOfExpired(resp *http.Response) error {
	if resp.ContentLength < 0 && strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream") {
		return nil
	}
	return io.ErrUnexpectedEOF
}

// A piece is part of a response's body. Its end is set on the last piece, and is io.EOF if the body is whole.
type piece struct {
	data []byte
	end  error
}

// startDownload starts the goroutine with the body's first piece, which may be empty. It returns the body's
// end if the client kept up until then. It returns nil if the caller must read the rest, and call passToClient.
func (x *exchange) startDownload(first piece, readInstance func([]byte) piece) error {
	d := &x.download
	d.spool, d.ended = x.newSpool(), make(chan struct{})
	stoppedReading := make(chan error, 1)
	go func() {
		defer close(d.ended)
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		first.data = append(buffer[:0], first.data...)
		isDone, err := x.sendDirectly(first, func() piece { return readInstance(buffer[:]) }, stoppedReading)
		if !isDone && err == nil {
			err = x.sendSpool(buffer[:])
		}
		d.broken = err != nil
	}()
	return <-stoppedReading
}

// sendSpool copies the download's spool to the client.
func (x *exchange) sendSpool(buffer []byte) error {
	for {
		n, end := x.download.spool.Read(buffer)
		err := x.sendToClient(piece{buffer[:n], end})
		switch {
		case err != nil:
			return err
		case errors.Is(end, io.EOF), errors.Is(end, errCutShort):
			return nil
		case end != nil:
			return end
		}
	}
}

// sendDirectly copies from the instance to the client until the body ends, the client fails or the client lags.
// It reports the first of these on stoppedReading at once, even during a write: with the body's end, or else with nil.
// isDone is set if it got to the body's end.
func (x *exchange) sendDirectly(p piece, next func() piece, stoppedReading chan<- error) (isDone bool, err error) {
	lagged := time.AfterFunc(time.Hour, func() { stoppedReading <- nil })
	lagged.Stop()
	for lag := time.Duration(0); p.end == nil; p = next() {
		began := time.Now()
		lagged.Reset(clientLag - lag)
		err := x.sendToClient(p)
		lag += time.Since(began)
		if !lagged.Stop() {
			return false, err
		}
		if err != nil {
			stoppedReading <- nil
			return false, err
		}
	}
	stoppedReading <- p.end
	return true, x.sendToClient(p)
}

func (x *exchange) sendToClient(p piece) error {
	client := http.NewResponseController(x.w)
	_ = client.SetWriteDeadline(x.deadline())
	_, err := x.w.Write(p.data)
	if err != nil || errors.Is(p.end, io.EOF) { // net/http sends the last piece together with the response's end
		return err
	}
	return client.Flush()
}

// passToClient puts bytes in the download's spool, and reports whether the client still takes them.
func (x *exchange) passToClient(data []byte) bool {
	d := &x.download
	for {
		select {
		case <-d.ended:
			return false
		default:
		}
		var stalled <-chan time.Time
		switch d.spool.Offer(data) {
		case spool.Taken:
			return true
		case spool.DiskFull:
			stalled = time.After(clientStall)
		}
		select {
		case <-d.spool.Drained():
		case <-d.ended:
		case <-stalled:
			d.spool.End(errCallerGone)
			_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now())
			return false
		}
	}
}

// finishDownload sends the client what is left, once the slot is free. It reports whether all was sent.
func (x *exchange) finishDownload() bool {
	d := &x.download
	client := http.NewResponseController(x.w)
	if d.spool != nil {
		if d.whole {
			d.spool.End(io.EOF)
		}
		d.spool.End(errCutShort)
		<-d.ended
		d.spool.Release()
	} else if len(d.last) > 0 {
		_ = client.SetWriteDeadline(x.deadline())
		_, _ = x.w.Write(d.last) // net/http closes the connection after a failure
	}
	if len(d.trailers) > 0 {
		_ = client.Flush() // or net/http would give a short body a length, and have nowhere to put them
		for name, values := range d.trailers {
			x.w.Header()[http.TrailerPrefix+name] = values
		}
	}
	return !d.broken
}
