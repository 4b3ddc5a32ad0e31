package http1

import (
	"bufio"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// maxRequestBody is the length of the largest body of a plain request. It bounds what is discarded if a handler does not read the body.
const maxRequestBody = 256 << 10

// readRequestHead consumes the head of a plain request that a reader has buffered, and returns the request without its Body.
// If the request is not plain, it consumes nothing and reports false.
func (p *headParser) readRequestHead(reader *bufio.Reader) (http.Request, bool) {
	head, isPlain := p.peek(reader)
	if !isPlain || head.contentLength > maxRequestBody {
		return http.Request{}, false
	}
	method, rest, _ := strings.Cut(head.firstLine, " ")
	target, protocol, _ := strings.Cut(rest, " ")
	isValidMethod := httpguts.ValidHeaderFieldName(method) // a method may have the same characters as a field's name
	if !isValidMethod || method == http.MethodConnect || !strings.HasPrefix(target, "/") || protocol != "HTTP/1.1" {
		return http.Request{}, false
	}
	parsedTarget, err := url.ParseRequestURI(target)
	hosts := head.header["Host"]
	if err != nil || len(hosts) != 1 || !httpguts.ValidHostHeader(hosts[0]) {
		return http.Request{}, false
	}

	_, _ = reader.Discard(head.size)
	delete(head.header, "Host")
	return http.Request{
		Method:        method,
		URL:           parsedTarget,
		RequestURI:    target,
		Proto:         protocol,
		ProtoMajor:    1,
		ProtoMinor:    1,
		Host:          hosts[0],
		Header:        head.header,
		ContentLength: max(head.contentLength, 0),
		Close:         asksToClose(head.header),
	}, true
}
