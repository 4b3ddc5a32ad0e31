package http1

import (
	"bufio"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// ReadResponse is a faster [http.ReadResponse]. It calls that function for a response that is not plain.
// Unlike there, closing the body of a plain response does not read the rest of the body.
func ReadResponse(reader *bufio.Reader, request *http.Request) (*http.Response, error) {
	if _, err := reader.Peek(1); err != nil {
		return nil, unexpectedIfEOF(err)
	}
	if response := readPlainResponse(reader, request); response != nil {
		return response, nil
	}
	return http.ReadResponse(reader, request)
}

// readPlainResponse consumes the head of a plain response that a reader has buffered.
// If the response is not plain, it consumes nothing and returns nil.
func readPlainResponse(reader *bufio.Reader, request *http.Request) *http.Response {
	head, isPlain := peekHead(reader)
	if !isPlain || head.contentLength < 0 || asksToClose(head.header) {
		return nil
	}
	status, isHTTP11 := strings.CutPrefix(head.firstLine, "HTTP/1.1 ")
	digits, _, _ := strings.Cut(status, " ")
	code, err := strconv.Atoi(digits)
	if !isHTTP11 || err != nil || len(digits) != 3 || !httpguts.ValidHeaderFieldValue(status) {
		return nil
	}
	if request.Method == http.MethodHead || !allowsBody(code) {
		return nil
	}

	_, _ = reader.Discard(head.size)
	response := &http.Response{
		Status:        status,
		StatusCode:    code,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        head.header,
		ContentLength: head.contentLength,
		Body:          http.NoBody,
		Request:       request,
	}
	if head.contentLength > 0 {
		response.Body = &body{reader: reader, remaining: head.contentLength}
	}
	return response
}

// allowsBody reports whether a response with a status code may have a body.
func allowsBody(code int) bool {
	return code >= http.StatusOK && code != http.StatusNoContent && code != http.StatusNotModified
}
