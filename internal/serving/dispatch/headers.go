package dispatch

import (
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/failure"
)

// ErrorHeader is where a built-in runtime puts the trace of an exception,
// percent-encoded. Only trusted callers get it.
const ErrorHeader = "X-Stoke-Error"

// A runtime sends retiringHeader when it should get no more requests. With the value refused, this one did not reach the function.
const retiringHeader, refused = "X-Stoke-Retiring", "refused"

// isHopByHop reports whether a header is about one connection, not the message.
func isHopByHop(name string, h http.Header) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return httpguts.HeaderValuesContainsToken(h["Connection"], name)
}

// isPlatforms reports whether only the platform may send a header.
func isPlatforms(name string) bool {
	if name[0] != 'X' {
		return false
	}
	name = normalized(name)
	return strings.HasPrefix(name, "x-fission-") || strings.HasPrefix(name, "x-stoke-")
}

// normalized returns a header's name in lower case. Underscores become hyphens, since WSGI and CGI do not tell them apart.
func normalized(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "-")) }

// claimsOwnEventType reports whether headers describe a CloudEvent of a type that only Stoke sends.
func claimsOwnEventType(h http.Header) bool {
	for _, name := range []string{"Ce-Type", "Ce_type"} {
		for _, value := range h[name] {
			decoded, _ := url.PathUnescape(value) // the CloudEvents libraries decode it
			if strings.Contains(strings.ToLower(value+decoded), event.TypePrefix) {
				return true
			}
		}
	}
	return false
}

func wantsWebSocket(r *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade")
}

func appendHeader(b []byte, name, value string) []byte {
	return append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
}

// isWithheld reports whether a function is never sent a caller's header as it came.
func isWithheld(name string, h http.Header) bool {
	return name == "Content-Length" || name == "Expect" || name == "X-Forwarded-For" || isHopByHop(name, h) || isPlatforms(name)
}

// appendHead appends the request as the function is to see it, up to its body.
// The server has already refused control characters in all that the client sent.
func (x *exchange) appendHead(b []byte) []byte {
	r, fn := x.r, x.function
	if x.event != nil {
		b = x.appendEventHead(b)
	} else {
		b = append(x.appendURL(append(append(b, r.Method...), ' ')), " HTTP/1.1\r\n"...)
		b = x.appendCallerHeaders(appendHeader(b, "Host", r.Host))
	}
	switch {
	case r.ContentLength < 0:
		b = appendHeader(b, "Transfer-Encoding", "chunked")
	case r.ContentLength > 0 || r.Header["Content-Length"] != nil || (x.event != nil && r.Method == http.MethodPost):
		b = appendHeader(b, "Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	if wantsWebSocket(r) {
		b = append(b, "Connection: Upgrade\r\nUpgrade: websocket\r\n"...)
	}
	if x.traceparent != "" {
		b = appendHeader(b, "Traceparent", x.traceparent)
	}
	b = appendHeader(b, "X-Fission-Request-ID", failure.RequestID(x.w))
	b = appendHeader(b, "X-Fission-Function-Name", fn.Name)
	b = appendHeader(b, "X-Fission-Function-Namespace", fn.Namespace)
	b = appendHeader(b, "X-Fission-Function-Uid", string(fn.UID))
	b = appendHeader(b, "X-Fission-Function-ResourceVersion", fn.ResourceVersion)
	return append(b, "\r\n"...)
}

func (x *exchange) appendURL(b []byte) []byte {
	if b = append(b, x.call.Path...); x.r.URL.RawQuery != "" || x.r.URL.ForceQuery {
		b = append(append(b, '?'), x.r.URL.RawQuery...)
	}
	return b
}

// appendCallerHeaders appends the client's headers, and those that say who it is and how it came.
func (x *exchange) appendCallerHeaders(b []byte) []byte {
	r := x.r
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	proxied := x.opts.trusts(peer) && r.Context().Value(directKey{}) == nil
	forgesEvent := x.call.Route != "" && claimsOwnEventType(r.Header)
	for name, values := range r.Header {
		switch {
		case isWithheld(name, r.Header), isForwarded(name) && (!proxied || strings.Contains(name, "_")), name == "Authorization" && x.call.Token != "",
			name == "Traceparent" && x.traceparent != "", forgesEvent && strings.HasPrefix(normalized(name), "ce-"):
			continue
		}
		for _, value := range values {
			b = appendHeader(b, name, value)
		}
	}
	b = appendHeader(x.appendForwarded(b, peer, proxied), "X-Fission-Full-Url", r.RequestURI)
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
		case isHopByHop(name, from), name == failure.RequestIDHeader, name == failure.TraceIDHeader, name == retiringHeader, name == ErrorHeader && !x.call.Trusted:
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
