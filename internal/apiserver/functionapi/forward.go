package functionapi

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/serving/router"
)

const (
	// leaderTimeout is how long a request waits for a connection to the leader, as it must while the control role restarts.
	leaderTimeout = 10 * time.Second
	// answerTimeout is how long the leader may take to answer.
	answerTimeout = 40 * time.Second

	// A forwarder holds a body in memory before the leader has checked its token. So it takes only maxLargeBodies
	// at a time of those that may be longer than largeBodyBytes.
	largeBodyBytes = 1 << 20
	maxLargeBodies = 4
)

// forwardedHeaders are the headers of a request that the API reads.
var forwardedHeaders = []string{"Authorization", "Content-Type", "If-Match", "Traceparent", namespaceHeader, keyspaceHeader, v1.StateTTLHeader}

// A Forwarder stands for the [API] in a router that runs apart from the leader. It passes each request on to the leader.
// It is not an httputil.ReverseProxy, which may read a request after the handler has returned.
type Forwarder struct {
	transport *http.Transport
	// maxBody is more than the API accepts, so that the API itself refuses a body that has been cut off there.
	maxBody     int64
	largeBodies *semaphore.Weighted
}

// NewForwarder returns a forwarder. dial connects to the leader, and authenticates the router.
func NewForwarder(dial func(context.Context) (net.Conn, error), limits limit.Set) *Forwarder {
	return &Forwarder{
		maxBody:     max(maxSwapBytes(v1.MaxStateValueBytes), limits.AsyncBody.Max, limits.RunValue.Max),
		largeBodies: semaphore.NewWeighted(maxLargeBodies),
		transport: &http.Transport{
			DialTLSContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return awaitLeader(ctx, dial) },
			MaxIdleConnsPerHost:   256,
			IdleConnTimeout:       30 * time.Second,
			ResponseHeaderTimeout: answerTimeout,
			DisableCompression:    true,
		},
	}
}

func awaitLeader(ctx context.Context, dial func(context.Context) (net.Conn, error)) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, leaderTimeout)
	defer cancel()
	for {
		conn, err := dial(ctx)
		if err == nil || !retry.Sleep(ctx, link.ReconnectPause) {
			return conn, err
		}
	}
}

func (f *Forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resp, err := f.send(w, r)
	if err != nil {
		writeLeaderOutage(w, r)
		return
	}
	defer resp.Body.Close()
	for name, values := range resp.Header {
		if name != "Connection" {
			w.Header()[name] = values
		}
	}
	w.WriteHeader(resp.StatusCode)
	if _, err := io.Copy(w, resp.Body); err != nil {
		panic(http.ErrAbortHandler) // only a dropped connection can show that the response is incomplete
	}
}

func (f *Forwarder) send(w http.ResponseWriter, r *http.Request) (*http.Response, error) {
	if r.ContentLength < 0 || r.ContentLength > largeBodyBytes {
		if err := f.largeBodies.Acquire(r.Context(), 1); err != nil {
			return nil, err
		}
		defer f.largeBodies.Release(1)
	}
	body, err := readBody(w, r, f.maxBody)
	if err != nil {
		return nil, err
	}
	forwarded, err := http.NewRequestWithContext(r.Context(), r.Method, "", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// An opaque URL is sent exactly as it is.
	forwarded.URL = &url.URL{Scheme: "https", Host: "control", Opaque: r.RequestURI}
	for _, name := range forwardedHeaders {
		for _, value := range r.Header.Values(name) {
			forwarded.Header.Add(name, value)
		}
	}
	return f.transport.RoundTrip(forwarded)
}

func writeLeaderOutage(w http.ResponseWriter, r *http.Request) {
	const message = "the control process did not answer"
	if !strings.HasPrefix(r.RequestURI, router.StatePath) {
		const isTrusted = false
		failure.QueueUnavailable.New(message).Write(w, isTrusted)
		return
	}
	writeJSON(w, http.StatusServiceUnavailable, unavailable(message))
}
