//go:build unix

package command

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/stokefn/stoke/runtimes/go/host"
)

// idleConnectionTime is shorter than the time for which servers keep an idle connection; gunicorn's is 2 seconds.
// So the program never closes a connection at the moment that a request is sent on it.
const idleConnectionTime = time.Second

// crashDelay is how long a failed request waits to see whether the program has crashed.
// This process then exits, so that the router reports the crash, and its cause, to the caller.
const crashDelay = 200 * time.Millisecond

// newRelay returns a handler that passes each request, unchanged, to the server that dial connects to.
func newRelay(dial func(context.Context) (net.Conn, error)) http.Handler {
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "command"
			keepRouterHeaders(r)
		},
		Transport: &http.Transport{
			DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
			DisableCompression:     true,
			IdleConnTimeout:        idleConnectionTime,
			MaxIdleConnsPerHost:    1024,
			MaxResponseHeaderBytes: 2 << 20,
		},
		ErrorHandler: reportFailure,
		ErrorLog:     log.New(io.Discard, "", 0), // It would log each caller that disconnects.
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil // This stops net/http from inventing a type.
		proxy.ServeHTTP(w, r)
	})
}

// keepRouterHeaders undoes ReverseProxy's cleaning of the request. The router has already removed what a client may not send.
func keepRouterHeaders(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
	// Frameworks know the route's prefix by this name.
	r.Out.Header.Del("X-Forwarded-Prefix")
	if prefix := r.In.Header.Get("X-Stoke-Prefix"); prefix != "" {
		r.Out.Header.Set("X-Forwarded-Prefix", prefix)
	}
}

func reportFailure(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		return
	}
	time.Sleep(crashDelay)
	fmt.Fprintln(host.NewRequestLog(r), "The command's server gave no HTTP response:", err)
	http.Error(w, "Bad Gateway", http.StatusBadGateway)
}
