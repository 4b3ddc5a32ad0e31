package proxy

import (
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	// minStreamTime is how long a response of unknown length may always take. Many such responses are short, and are not streams.
	minStreamTime = time.Second
	// cutOffWriteTimeout is how long a client may take to read each piece that is left of a stream that has been cut off.
	cutOffWriteTimeout = 500 * time.Millisecond
)

// endStreamAtShutdown closes the connection to the instance once the proxy's EndStreams is closed.
// The function that it returns cancels that, and must be called before the connection is used for another request.
func (x *exchange) endStreamAtShutdown(instance *conn) (cancel func()) {
	cancelled := make(chan struct{})
	finished := make(chan struct{})
	timer := time.AfterFunc(minStreamTime, func() {
		defer close(finished)
		select {
		case <-x.proxy.EndStreams:
			x.download.isCutOff.Store(true)
			_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(cutOffWriteTimeout))
			instance.close()
		case <-cancelled:
		}
	})
	return func() {
		close(cancelled)
		if !timer.Stop() {
			<-finished
		}
	}
}

// errorAfterCutOff returns the error for a response that Stoke ended early, because its instance or the server had to stop.
// It returns nil for a stream of server-sent events, which can end cleanly because its client reconnects.
// Any other response must fail, or the client would mistake part of the body for the whole body.
func errorAfterCutOff(resp *http.Response) error {
	if resp.ContentLength < 0 && strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream") {
		return nil
	}
	return io.ErrUnexpectedEOF
}
