package stoketest

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Response is an HTTP response whose body has been read. If no response arrived, only Err is set.
type Response struct {
	Status int
	Header http.Header
	Body   string
	Err    error
}

// Request returns a request to the router. Headers are given as "Name: value".
func (p *Platform) Request(method, path string, body io.Reader, headers ...string) *http.Request {
	req, err := http.NewRequestWithContext(p.tb.Context(), method, p.Router+path, body)
	if err != nil {
		// The test has a bug. Fatal cannot be used, because this may not be the test's goroutine.
		panic(err)
	}
	req.Host = cmp.Or(p.Host, req.Host)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
		if name == "Host" {
			req.Host = value
		}
	}
	return req
}

// Do sends a request and reads the whole response. Any goroutine may call it.
func (p *Platform) Do(req *http.Request) Response {
	resp, err := p.HTTP.Do(req)
	if err != nil {
		return Response{Err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Response{Status: resp.StatusCode, Header: resp.Header, Body: string(body), Err: err}
}

// Get sends a GET to the router.
func (p *Platform) Get(path string, headers ...string) Response {
	return p.Do(p.Request(http.MethodGet, path, nil, headers...))
}

// Post sends a POST to the router.
func (p *Platform) Post(path, body string, headers ...string) Response {
	return p.Do(p.Request(http.MethodPost, path, strings.NewReader(body), headers...))
}

// Expect ends the test unless the response has the given status and its body contains text. It returns r.
func (r Response) Expect(tb testing.TB, status int, text string) Response {
	tb.Helper()
	if r.Err != nil || r.Status != status || !strings.Contains(r.Body, text) {
		tb.Fatalf("got %d %.300q (error: %v), want %d with %q", r.Status, r.Body, r.Err, status, text)
	}
	return r
}

// InParallel runs call in n goroutines, and returns a function that waits for their results.
func InParallel(n int, call func(i int) Response) func() []Response {
	results := make([]Response, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { results[i] = call(i) })
	}
	return func() []Response {
		wg.Wait()
		return results
	}
}

// SteadyLoad sends requests to a path from four goroutines until stop is called. stop fails the test if any request failed.
func (p *Platform) SteadyLoad(tb testing.TB, path string) (stop func()) {
	var stopped atomic.Bool
	var served atomic.Int64
	const maxRequests = 2_000_000
	wait := InParallel(4, func(int) (last Response) {
		last.Status = http.StatusOK
		for !stopped.Load() && served.Add(1) < maxRequests {
			// Use POST, because Go's client silently retries a GET whose connection broke.
			last = p.Post(path, "")
			time.Sleep(p.loadPause)
			if last.Status != http.StatusOK || last.Err != nil {
				break
			}
		}
		stopped.Store(true)
		return last
	})
	tb.Cleanup(func() { stopped.Store(true) })
	Eventually(tb, "the load has begun", func() bool { return served.Load() > 4 || stopped.Load() })
	return func() {
		tb.Helper()
		stopped.Store(true)
		for _, last := range wait() {
			last.Expect(tb, http.StatusOK, "")
		}
		if served.Load() >= maxRequests {
			tb.Fatal("the load ran out before it was stopped")
		}
	}
}
