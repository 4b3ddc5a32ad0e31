// Package http1 is the fast path for plain HTTP/1.1 messages. It leaves every other message to net/http.
//
// A message is plain if its head has arrived in one piece, follows the syntax strictly, and gives the body's length in a
// Content-Length field or has no body. A head is the first line of a message and its header fields.
// The package refuses nothing itself. It consumes no byte of a message that is not plain, so net/http can read that message instead.
//
// The fast path saves the goroutine with which net/http watches every request's connection, most allocations, and much of the work
// of parsing. Fuzz tests compare its parsers with those of net/http.
//
// Handlers get net/http's own types, and work the same on either path if they keep to these restrictions:
//
//   - A handler must not use the request or the response's header after it has returned, because the next request reuses both.
//   - A handler learns that its client has hung up only if it waits on the context's Done. Nothing else cancels the context.
//   - The response's writer cannot be hijacked, guesses no Content-Type, and sends no informational (1xx) responses.
//     It takes trailers only from the keys that start with [http.TrailerPrefix].
package http1

import (
	"bufio"
	"bytes"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	// maxFields is the largest number of header fields in a plain head.
	maxFields = 64

	lineEnd = "\r\n"
	headEnd = "\r\n\r\n"
)

// A head is the parsed head of a request or a response.
type head struct {
	firstLine string
	header    http.Header
	// size is the length of the head in bytes, including the blank line that ends it.
	size int
	// contentLength is -1 if the head has no Content-Length.
	contentLength int64
}

// A headParser parses the heads on one connection. Each head reuses the map of the one before, so its header is valid only until the next.
type headParser struct{ header http.Header }

// peek parses the head at the start of what a reader has buffered. It reads and consumes nothing.
// It reports false if the head is not plain.
func (p *headParser) peek(reader *bufio.Reader) (head, bool) {
	buffered, _ := reader.Peek(reader.Buffered())
	end := bytes.Index(buffered, []byte(headEnd))
	if end < 0 {
		return head{}, false
	}
	// All names and values are parts of this one string.
	text := string(buffered[:end+len(lineEnd)])
	firstLine, fields, _ := strings.Cut(text, lineEnd)
	if !p.parseFields(fields) || needsNetHTTP(p.header) {
		return head{}, false
	}
	contentLength, isPlain := parseContentLength(p.header)
	return head{firstLine: firstLine, header: p.header, size: end + len(headEnd), contentLength: contentLength}, isPlain
}

// parseFields parses header fields, each of which ends with CRLF. It reports false if there are too many, or if a field is not valid.
// A field that is folded over several lines is not valid, because a name cannot start with a space.
func (p *headParser) parseFields(text string) bool {
	if p.header == nil {
		p.header = http.Header{}
	}
	clear(p.header)
	count := strings.Count(text, "\n")
	if count > maxFields {
		return false
	}
	// Each name's slice of values is cut from this array, to save an allocation for each field.
	storage := make([]string, count)
	for line := range strings.Lines(text) {
		line, endsWithCRLF := strings.CutSuffix(line, lineEnd)
		name, value, hasColon := strings.Cut(line, ":")
		if !endsWithCRLF || !hasColon || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return false
		}
		name = http.CanonicalHeaderKey(name)
		values := p.header[name]
		if values == nil {
			values = storage[:0:1]
			storage = storage[1:]
		}
		p.header[name] = append(values, textproto.TrimString(value))
	}
	return true
}

// needsNetHTTP reports whether a head has a field that only net/http handles.
func needsNetHTTP(header http.Header) bool {
	if header["Transfer-Encoding"] != nil || header["Upgrade"] != nil || header["Expect"] != nil {
		return true
	}
	// net/http derives a missing Cache-Control from Pragma.
	return header["Pragma"] != nil && header["Cache-Control"] == nil
}

// parseContentLength returns the value of Content-Length, or -1 if there is no such field.
// It reports false if the field is repeated, or is not a number.
func parseContentLength(header http.Header) (int64, bool) {
	values := header["Content-Length"]
	if values == nil {
		return -1, true
	}
	length, err := strconv.ParseUint(values[0], 10, 63)
	return int64(length), err == nil && len(values) == 1
}

// asksToClose reports whether a head says that its connection is to be closed after the response.
func asksToClose(header http.Header) bool {
	return httpguts.HeaderValuesContainsToken(header["Connection"], "close")
}
