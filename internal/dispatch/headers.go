package dispatch

import (
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/stokefn/stoke/internal/failure"
)

// ErrorHeader is where a built-in runtime puts the trace of an exception,
// percent-encoded. Only trusted callers get it.
const ErrorHeader = "X-Stoke-Error"

// isHopByHop reports whether a header is about one connection, not the message.
func isHopByHop(name string, h http.Header) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return httpguts.HeaderValuesContainsToken(h["Connection"], name)
}

// isPlatforms reports whether only the platform may send a header. Underscores
// count as hyphens, as they do for WSGI and CGI.
func isPlatforms(name string) bool {
	if name[0] != 'X' {
		return false
	}
	name = strings.ToLower(strings.ReplaceAll(name, "_", "-"))
	return strings.HasPrefix(name, "x-fission-") || strings.HasPrefix(name, "x-stoke-")
}

func wantsWebSocket(r *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade")
}

func appendHeader(b []byte, name, value string) []byte {
	return append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
}

// appendHead appends the request as the function is to see it, up to its body.
// The server has already refused control characters in all that the client sent.
func (x *exchange) appendHead(b []byte) []byte {
	r := x.r
	b = append(append(append(b, r.Method...), ' '), x.call.Path...)
	if r.URL.RawQuery != "" || r.URL.ForceQuery {
		b = append(append(b, '?'), r.URL.RawQuery...)
	}
	b = append(b, " HTTP/1.1\r\n"...)
	b = appendHeader(b, "Host", r.Host)

	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	proxied := x.opts.trusts(peer)
	for name, values := range r.Header {
		switch {
		case name == "Content-Length", name == "Expect", name == "X-Forwarded-For", isHopByHop(name, r.Header), isPlatforms(name),
			isForwarded(name) && (!proxied || strings.Contains(name, "_")), name == "Authorization" && x.call.Token != "":
			continue
		}
		for _, value := range values {
			b = appendHeader(b, name, value)
		}
	}
	switch {
	case r.ContentLength < 0:
		b = appendHeader(b, "Transfer-Encoding", "chunked")
	case r.ContentLength > 0 || r.Header["Content-Length"] != nil:
		b = appendHeader(b, "Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	if wantsWebSocket(r) {
		b = append(b, "Connection: Upgrade\r\nUpgrade: websocket\r\n"...)
	}
	return append(x.appendPlatformHeaders(x.appendForwarded(b, peer, proxied)), "\r\n"...)
}

func (x *exchange) appendPlatformHeaders(b []byte) []byte {
	fn := x.function
	b = appendHeader(b, "X-Fission-Request-ID", failure.RequestID(x.w))
	b = appendHeader(b, "X-Fission-Full-Url", x.r.RequestURI)
	b = appendHeader(b, "X-Fission-Function-Name", fn.Name)
	b = appendHeader(b, "X-Fission-Function-Namespace", fn.Namespace)
	b = appendHeader(b, "X-Fission-Function-Uid", string(fn.UID))
	b = appendHeader(b, "X-Fission-Function-ResourceVersion", fn.ResourceVersion)
	if x.call.Token != "" {
		b = appendHeader(b, "X-Stoke-Token", x.call.Token)
	}
	if x.call.Prefix != "" {
		b = appendHeader(b, "X-Stoke-Prefix", x.call.Prefix)
	}
	for _, p := range x.call.Params {
		b = appendHeader(b, "X-Fission-Params-"+p.Name, p.Value)
	}
	return b
}

var nosniff = []string{"nosniff"}

// copyResponseHeaders adds the function's headers to those that the router set.
func (x *exchange) copyResponseHeaders(from http.Header) {
	to := x.w.Header()
	to["X-Content-Type-Options"] = nosniff
	to["Content-Type"] = nil // or the server would guess one
	for name, values := range from {
		switch {
		case isHopByHop(name, from), name == failure.RequestIDHeader, name == ErrorHeader && !x.call.Trusted:
		case name == "Vary":
			to[name] = append(to[name], values...)
		default:
			to[name] = values
		}
	}
}

// Rewrite returns a copy of r that shows a function the given path, in place of
// the one by which the request came, which may hold a secret.
func Rewrite(r *http.Request, escapedPath string) *http.Request {
	rewritten := *r
	rewritten.RequestURI = escapedPath + (&url.URL{RawQuery: r.URL.RawQuery}).String()
	return &rewritten
}
