package dispatch

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/stokefn/stoke/internal/spool"
)

const (
	// clientLag is how long, in all, an instance waits for a client before the rest of its response goes to disk.
	clientLag = 20 * time.Millisecond
	// clientStall is how long it waits for a client that takes nothing, when the disk has no room.
	clientStall = 2 * time.Second
)

var errCutShort = errors.New("the instance sent only a part of the body")

// A download takes a response's body to the client, so that the instance and its slot need not wait for a slow one.
type download struct {
	// A body that came in one piece is in last. Any other goes through a spool, from which a goroutine sends it.
	last  []byte
	spool *spool.Spool
	// ended is closed when that goroutine has sent everything, or has failed to.
	ended chan struct{}
	// broken is set, before ended is closed, if it failed.
	broken bool
	// lag is how long the instance has waited for the client.
	lag      time.Duration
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
	if c.in.Buffered() == 0 {
		x.startDownload(true)
	}
	// A response of known length is read to its end even if the caller goes.
	// One that may have no end is cut off, which is how its function finds out.
	open := resp.ContentLength < 0
	if open {
		defer context.AfterFunc(x.r.Context(), c.close)()
	}

	for gone := false; ; {
		_ = c.SetReadDeadline(x.deadline())
		n, err := resp.Body.Read(x.buffer[:])
		if err == io.EOF && x.download.spool == nil {
			x.download.last = x.buffer[:n]
		} else if n > 0 && !gone {
			gone = !x.passToClient(x.buffer[:n])
		}
		switch {
		case open && (gone || x.r.Context().Err() != nil):
			return false, errCallerGone
		case err == io.EOF:
			x.download.trailers, x.download.whole = resp.Trailer, true
			return true, nil
		case err != nil && l.expired.Load():
			return false, endOfExpired(resp)
		case err != nil:
			return false, err
		}
	}
}

// endOfExpired returns how a response ends whose retired instance was stopped. An event stream just ends, and
// its client connects again. Any other body is broken off, or the client would take a part for the whole.
func endOfExpired(resp *http.Response) error {
	if resp.ContentLength < 0 && strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream") {
		return nil
	}
	return io.ErrUnexpectedEOF
}

// startDownload starts the goroutine. With headFirst, the response's head does not wait for its body.
func (x *exchange) startDownload(headFirst bool) {
	d := &x.download
	d.spool, d.ended = x.newSpool(), make(chan struct{})
	go func() {
		defer close(d.ended)
		d.broken = !x.sendSpool(headFirst)
	}()
}

// sendSpool copies the download's spool to the client, and reports whether it could.
func (x *exchange) sendSpool(headFirst bool) bool {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	client := http.NewResponseController(x.w)
	_ = client.SetWriteDeadline(x.deadline())
	if headFirst && client.Flush() != nil {
		return false
	}
	for {
		n, end := x.download.spool.Read(buffer[:])
		_ = client.SetWriteDeadline(x.deadline())
		_, err := x.w.Write(buffer[:n])
		if err == nil && !errors.Is(end, io.EOF) { // net/http sends the last piece together with the response's end
			err = client.Flush()
		}
		if err != nil || end != nil {
			return err == nil && (errors.Is(end, io.EOF) || errors.Is(end, errCutShort))
		}
	}
}

// passToClient gives bytes to the download, and reports whether the client still takes them.
func (x *exchange) passToClient(data []byte) bool {
	d := &x.download
	if d.spool == nil {
		x.startDownload(false)
	}
	for {
		var timeout <-chan time.Time
		outcome := d.spool.Offer(data, d.lag >= clientLag)
		switch {
		case outcome == spool.Taken:
			return true
		case outcome == spool.DiskFull:
			timeout = time.After(clientStall)
		case d.lag < clientLag:
			timeout = time.After(clientLag - d.lag)
		}
		began := time.Now()
		select {
		case <-d.spool.Drained():
		case <-d.ended:
			return false
		case <-timeout:
			if outcome == spool.DiskFull {
				d.spool.End(errCallerGone)
				_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now())
				return false
			}
		}
		d.lag += time.Since(began)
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
