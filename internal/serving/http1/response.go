package http1

import (
	"bufio"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A ResponseReader reads the responses on one connection. Each response is valid only until the next is read. The zero value is ready to use.
type ResponseReader struct {
	parser   headParser
	response http.Response
	body     body
}

// Read is a faster [http.ReadResponse]. It calls that function for a response that is not plain.
// Unlike there, closing the body of a plain response does not read the rest of the body.
func (r *ResponseReader) Read(reader *bufio.Reader, request *http.Request) (*http.Response, error) {
	if _, err := reader.Peek(1); err != nil {
		return nil, unexpectedIfEOF(err)
	}
	if r.readPlain(reader, request.Method) {
		return &r.response, nil
	}
	return http.ReadResponse(reader, request)
}

// readPlain consumes the head of a plain response that a reader has buffered, and sets r.response. method is that of the request.
// If the response is not plain, it consumes nothing and reports false.
func (r *ResponseReader) readPlain(reader *bufio.Reader, method string) bool {
	head, isPlain := r.parser.peek(reader)
	if !isPlain || head.contentLength < 0 || asksToClose(head.header) {
		return false
	}
	status, isHTTP11 := strings.CutPrefix(head.firstLine, "HTTP/1.1 ")
	digits, _, _ := strings.Cut(status, " ")
	code, err := strconv.Atoi(digits)
	if !isHTTP11 || err != nil || len(digits) != 3 || !httpguts.ValidHeaderFieldValue(status) {
		return false
	}
	if method == http.MethodHead || !allowsBody(code) {
		return false
	}

	_, _ = reader.Discard(head.size)
	r.response = http.Response{
		Status:        status,
		StatusCode:    code,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        head.header,
		ContentLength: head.contentLength,
		Body:          http.NoBody,
	}
	if head.contentLength > 0 {
		r.body = body{reader: reader, remaining: head.contentLength}
		r.response.Body = &r.body
	}
	return true
}

// allowsBody reports whether a response with a status code may have a body.
func allowsBody(code int) bool {
	return code >= http.StatusOK && code != http.StatusNoContent && code != http.StatusNotModified
}
