package proxy

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/stokefn/stoke/internal/failure"
)

// OwnEventTypePrefix begins the CloudEvents type of each event that Stoke creates.
// If a request to a route has such a type, its CloudEvents headers are removed, so that the public cannot forge Stoke's events.
const OwnEventTypePrefix = "io.fission."

const (
	// retiringHeader is a response header with which a runtime asks to get no more requests.
	retiringHeader = "X-Stoke-Retiring"
	// retiringRefused is the value of retiringHeader if the runtime did not pass the current request to the function.
	retiringRefused = "refused"
)

// isHopByHop reports whether a header applies only to one connection, and so must not be forwarded.
// That includes any header that is named in the Connection header of h.
func isHopByHop(name string, h http.Header) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return httpguts.HeaderValuesContainsToken(h["Connection"], name)
}

// isPlatformHeader reports whether a header is one that only Stoke may send to a function. The name must be in canonical form.
func isPlatformHeader(name string) bool {
	if name[0] != 'X' {
		return false
	}
	name = normalizeHeaderName(name)
	return strings.HasPrefix(name, "x-fission-") || strings.HasPrefix(name, "x-stoke-")
}

// normalizeHeaderName returns a header's name in lower case, with hyphens for underscores.
// WSGI and CGI treat both characters alike, so a client could otherwise forge a header by spelling its name with underscores.
func normalizeHeaderName(name string) string {
	return strings.ToLower(strings.ReplaceAll(name, "_", "-"))
}

// hasOwnEventType reports whether headers describe a CloudEvent of a type that only Stoke may send.
func hasOwnEventType(h http.Header) bool {
	for _, name := range []string{"Ce-Type", "Ce_type"} {
		for _, value := range h[name] {
			decoded, _ := url.PathUnescape(value) // CloudEvents libraries percent-decode the value
			if strings.Contains(strings.ToLower(value+decoded), OwnEventTypePrefix) {
				return true
			}
		}
	}
	return false
}

func isWebSocketUpgrade(r *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade")
}

func appendHeader(b []byte, name, value string) []byte {
	b = append(b, name...)
	b = append(b, ": "...)
	b = append(b, value...)
	return append(b, "\r\n"...)
}

// isWithheld reports whether a caller's header is never copied to the function. The proxy writes its own value for some of these headers.
func isWithheld(name string, h http.Header) bool {
	switch name {
	case "Content-Length", "Expect", "X-Forwarded-For":
		return true
	}
	return isHopByHop(name, h) || isPlatformHeader(name)
}

// ForwardableHeaders returns the headers that may be copied to a request, or to a message for a broker.
// It leaves out invalid headers, Host, forwarding headers, headers that describe one connection or one transfer, and Stoke's own headers.
func ForwardableHeaders(from http.Header) http.Header {
	to := http.Header{}
	for name, values := range from {
		name = http.CanonicalHeaderKey(name)
		if !httpguts.ValidHeaderFieldName(name) || name == "Host" || isForwardingHeader(name) || isWithheld(name, from) {
			continue
		}
		for _, value := range values {
			if httpguts.ValidHeaderFieldValue(value) {
				to[name] = append(to[name], value)
			}
		}
	}
	return to
}

// appendHead appends the request line and the headers that the function is to see.
// Nothing needs escaping, because package listener has already refused control characters in everything that the client sent,
// and spaces in the method and the URL.
func (x *exchange) appendHead(b []byte) []byte {
	r := x.r
	b = append(b, r.Method...)
	b = append(b, ' ')
	b = x.appendURL(b)
	b = append(b, " HTTP/1.1\r\n"...)
	b = appendHeader(b, "Host", r.Host)
	b = x.appendCallerHeaders(b)
	switch {
	case r.ContentLength < 0:
		b = appendHeader(b, "Transfer-Encoding", "chunked")
	case r.ContentLength > 0 || r.Header["Content-Length"] != nil:
		b = appendHeader(b, "Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	if isWebSocketUpgrade(r) {
		b = append(b, "Connection: Upgrade\r\nUpgrade: websocket\r\n"...)
	}
	return x.endHead(b)
}

// endHead appends the headers that Stoke adds to every request, and the blank line that ends the head.
func (inv *invocation) endHead(b []byte) []byte {
	fn := inv.target.Function
	if inv.traceparent != "" {
		b = appendHeader(b, "Traceparent", inv.traceparent)
	}
	b = appendHeader(b, "X-Fission-Request-ID", inv.requestID)
	b = appendHeader(b, "X-Fission-Function-Name", fn.Name)
	b = appendHeader(b, "X-Fission-Function-Namespace", fn.Namespace)
	b = appendHeader(b, "X-Fission-Function-Uid", string(fn.UID))
	b = appendHeader(b, "X-Fission-Function-ResourceVersion", fn.ResourceVersion)
	return append(b, "\r\n"...)
}

// appendURL appends the path that the function is to see, and the client's query.
func (x *exchange) appendURL(b []byte) []byte {
	b = append(b, x.call.Path...)
	if x.r.URL.RawQuery != "" || x.r.URL.ForceQuery {
		b = append(b, '?')
		b = append(b, x.r.URL.RawQuery...)
	}
	return b
}

// appendCallerHeaders appends the client's headers that the function may see.
// It then appends the headers that describe the client, and the route by which the request came.
func (x *exchange) appendCallerHeaders(b []byte) []byte {
	r := x.r
	peer, isProxied := x.proxy.peerOf(r)
	isForgedEvent := x.call.Route != "" && hasOwnEventType(r.Header)
	for name, values := range r.Header {
		if !x.keepsCallerHeader(name, isProxied, isForgedEvent) {
			continue
		}
		for _, value := range values {
			b = appendHeader(b, name, value)
		}
	}
	b = x.appendForwardingHeaders(b, peer, isProxied)
	b = appendHeader(b, "X-Fission-Full-Url", r.RequestURI)
	if x.call.Token != "" {
		b = appendHeader(b, "X-Stoke-Token", x.call.Token)
	}
	if x.call.Prefix != "" {
		b = appendHeader(b, "X-Stoke-Prefix", x.call.Prefix)
	}
	for _, param := range x.call.Params {
		b = appendHeader(b, "X-Fission-Params-"+param.Name, param.Value)
	}
	return b
}

// keepsCallerHeader reports whether one of the client's headers is copied to the function. isProxied is set if the request came from
// a trusted proxy. isForgedEvent is set if a request to a route has a CloudEvents type that only Stoke may send.
func (x *exchange) keepsCallerHeader(name string, isProxied, isForgedEvent bool) bool {
	switch {
	case isWithheld(name, x.r.Header):
		return false
	case isForwardingHeader(name):
		// A proxy spells these names with hyphens. A name with an underscore came from the client, and passed through the proxy.
		return isProxied && !strings.Contains(name, "_")
	case name == "Authorization":
		return x.call.Token == "" // the function must not see the token that the route required
	case name == "Traceparent":
		return x.traceparent == "" // if the proxy has its own span, endHead sends that span's traceparent instead
	case isForgedEvent:
		return !strings.HasPrefix(normalizeHeaderName(name), "ce-")
	}
	return true
}

// nosniff is shared by all responses, to save an allocation for each.
var nosniff = []string{"nosniff"}

// copyResponseHeaders copies the function's response headers to the client's response.
// A function's header replaces a header that the router has set, except that values of Vary are combined.
func (x *exchange) copyResponseHeaders(from http.Header) {
	to := x.w.Header()
	to["X-Content-Type-Options"] = nosniff
	to["Content-Type"] = nil // a nil value keeps net/http from guessing a content type if the function sends none
	for name, values := range from {
		if !x.keepsResponseHeader(name, from) {
			continue
		}
		if name == "Vary" {
			to[name] = append(to[name], values...)
		} else {
			to[name] = values
		}
	}
}

// keepsResponseHeader reports whether one of the headers in a function's response is copied to the client.
func (x *exchange) keepsResponseHeader(name string, h http.Header) bool {
	if isHopByHop(name, h) {
		return false
	}
	switch name {
	case failure.RequestIDHeader, failure.TraceIDHeader, retiringHeader:
		return false
	case failure.ExceptionHeader:
		return x.call.Trusted
	}
	return true
}

// RewritePath returns a shallow copy of r whose RequestURI has another path, and the same query.
// Use it if the original path may hold a secret, because the function sees the RequestURI in X-Fission-Full-Url.
func RewritePath(r *http.Request, escapedPath string) *http.Request {
	rewritten := *r
	rewritten.RequestURI = escapedPath + (&url.URL{RawQuery: r.URL.RawQuery}).String()
	return &rewritten
}
