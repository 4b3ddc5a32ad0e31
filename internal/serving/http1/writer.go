package http1

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// maxHeldBytes is how much of a body of unknown length is held back. A body that ends within that size gets a Content-Length.
const maxHeldBytes = 2 << 10

// writeBuffers are shared, so that an idle connection has no write buffer.
var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}

// A responseWriter is the [http.ResponseWriter] of a plain request. It supports [http.ResponseController], apart from Hijack.
type responseWriter struct {
	transport net.Conn
	request   *http.Request
	header    http.Header

	// out is nil until WriteHeader is called.
	out    *bufio.Writer
	status int
	// contentLength is the length that the handler declared, or -1. written counts the bytes of the body so far.
	contentLength, written int64
	closesConnection       bool

	// body is nil until the head has been ended, which fixes how the body is delimited. Until then, held has the start of the body.
	body io.Writer
	held []byte
	// chunks is the same as body if the body is sent in chunks, and otherwise nil.
	chunks io.WriteCloser
}

// reset prepares the writer for a new response.
func (w *responseWriter) reset(transport net.Conn, request *http.Request) {
	if w.header == nil {
		w.header = http.Header{}
	}
	clear(w.header)
	*w = responseWriter{transport: transport, request: request, header: w.header}
}

func (w *responseWriter) Header() http.Header { return w.header }

// WriteHeader buffers the status line and the header fields. It leaves the head open if the body's length is unknown.
func (w *responseWriter) WriteHeader(status int) {
	if w.out != nil {
		return
	}
	w.status = status
	w.completeHeader()
	w.out = writeBuffers.Get().(*bufio.Writer)
	w.out.Reset(w.transport)

	line := append(w.out.AvailableBuffer(), "HTTP/1.1 "...)
	line = strconv.AppendInt(line, int64(status), 10)
	line = append(line, ' ')
	line = append(line, http.StatusText(status)...)
	line = append(line, lineEnd...)
	if _, hasDate := w.header["Date"]; !hasDate {
		line = append(line, "Date: "...)
		line = time.Now().UTC().AppendFormat(line, http.TimeFormat)
		line = append(line, lineEnd...)
	}
	// A bufio.Writer keeps its first error, so the errors of writes to it are checked only when it is flushed.
	_, _ = w.out.Write(appendFields(line, w.header))
	if w.contentLength >= 0 || !allowsBody(status) {
		w.endHead("")
	}
}

// appendFields appends a header's fields. It leaves out a field that is not valid, so that no value can add a line to the response.
func appendFields(b []byte, header http.Header) []byte {
	for name, values := range header {
		for _, value := range values {
			if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
				b = append(b, name...)
				b = append(b, ": "...)
				b = append(b, value...)
				b = append(b, lineEnd...)
			}
		}
	}
	return b
}

// completeHeader reads and corrects the fields that say where the response ends, and whether the connection stays open.
func (w *responseWriter) completeHeader() {
	delete(w.header, "Transfer-Encoding")
	length, isValid := parseContentLength(w.header)
	if !isValid || !allowsBody(w.status) {
		delete(w.header, "Content-Length")
		length = -1
	}
	w.contentLength = length
	if w.status == http.StatusNotModified {
		delete(w.header, "Content-Type")
	}
	if w.request.Close {
		w.header.Set("Connection", "close")
	}
	w.closesConnection = asksToClose(w.header)
}

// endHead ends the head, after one more field, which may be empty.
func (w *responseWriter) endHead(lastField string) {
	_, _ = w.out.WriteString(lastField)
	_, _ = w.out.WriteString(lineEnd)
	w.body = w.out
	if w.request.Method == http.MethodHead {
		w.body = io.Discard
	}
}

// startBodyOfUnknownLength ends the head if it is still open, and writes the part of the body that was held back.
func (w *responseWriter) startBodyOfUnknownLength() {
	switch {
	case w.body != nil:
	case w.request.Method == http.MethodHead:
		w.endHead("")
	default:
		w.endHead("Transfer-Encoding: chunked" + lineEnd)
		w.chunks = httputil.NewChunkedWriter(w.out)
		w.body = w.chunks
		_, _ = w.body.Write(w.held)
	}
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if len(p) > 0 && !allowsBody(w.status) {
		return 0, http.ErrBodyNotAllowed
	}
	w.written += int64(len(p))
	if w.contentLength >= 0 && w.written > w.contentLength {
		return 0, http.ErrContentLength
	}
	if w.body == nil && w.written <= maxHeldBytes {
		w.held = append(w.held, p...)
		return len(p), nil
	}
	w.startBodyOfUnknownLength()
	return w.body.Write(p)
}

// FlushError sends what has been written so far. [http.ResponseController] calls it.
func (w *responseWriter) FlushError() error {
	w.WriteHeader(http.StatusOK)
	w.startBodyOfUnknownLength()
	return w.out.Flush()
}

func (w *responseWriter) SetReadDeadline(deadline time.Time) error {
	return w.transport.SetReadDeadline(deadline)
}

func (w *responseWriter) SetWriteDeadline(deadline time.Time) error {
	return w.transport.SetWriteDeadline(deadline)
}

// EnableFullDuplex does nothing, because a handler may always read the request's body while it writes the response.
func (*responseWriter) EnableFullDuplex() error { return nil }

// finish sends the rest of the response after the handler has returned. It reports whether the connection can carry another request.
func (w *responseWriter) finish() (canReuse bool) {
	w.WriteHeader(http.StatusOK)
	isHeadRequest := w.request.Method == http.MethodHead
	switch {
	case w.chunks != nil:
		w.endChunks()
	case w.body != nil:
	case isHeadRequest && w.written == 0:
		w.endHead("") // the length of the body that a GET would get is unknown
	default:
		w.endHead("Content-Length: " + strconv.Itoa(len(w.held)) + lineEnd)
		_, _ = w.body.Write(w.held)
	}
	err := w.out.Flush()
	w.out.Reset(nil)
	writeBuffers.Put(w.out)
	_ = w.transport.SetWriteDeadline(time.Time{})

	isComplete := isHeadRequest || w.contentLength < 0 || w.written == w.contentLength
	return err == nil && isComplete && !w.closesConnection
}

// endChunks writes the last chunk, and the trailers.
func (w *responseWriter) endChunks() {
	trailers := http.Header{}
	for key, values := range w.header {
		if name, isTrailer := strings.CutPrefix(key, http.TrailerPrefix); isTrailer {
			trailers[name] = values
		}
	}
	_ = w.chunks.Close()
	_, _ = w.out.Write(appendFields(nil, trailers))
	_, _ = w.out.WriteString(lineEnd)
}
