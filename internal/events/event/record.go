package event

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/textproto"
	"strings"
)

// A Record is an [Event] or a [DeadLetter]. Its stored form has four parts:
//
//  1. a line of JSON, with every field except the request
//  2. a line with the request's method, URL and host
//  3. the request's headers in HTTP's format, and a blank line
//  4. the request's body
//
// The request is not part of the JSON, because JSON would corrupt a header or a query that is not valid UTF-8.
type Record interface{ request() *Request }

func (e *Event) request() *Request { return &e.Request }

// Marshal returns the stored form of a record.
func Marshal(record Record) []byte {
	request := record.request()
	buffer := bytes.NewBuffer(make([]byte, 0, 1024+len(request.Body)))
	_ = json.NewEncoder(buffer).Encode(record) // Every field of a record has a type that JSON can encode.
	fmt.Fprintf(buffer, "%s %s %s\r\n", request.Method, request.URL, request.Host)
	_ = request.Header.Write(buffer)
	buffer.WriteString("\r\n")
	buffer.Write(request.Body)
	return buffer.Bytes()
}

// Unmarshal parses the stored form of a record. The record's body is a slice of data, not a copy.
func Unmarshal(data []byte, record Record) error {
	jsonLine, rawRequest, _ := bytes.Cut(data, []byte("\n"))
	if err := json.Unmarshal(jsonLine, record); err != nil {
		return err
	}
	head, body, hasBlankLine := bytes.Cut(rawRequest, []byte("\r\n\r\n"))
	requestLine, _, _ := bytes.Cut(head, []byte("\r\n"))
	words := strings.SplitN(string(requestLine), " ", 3)
	if !hasBlankLine || len(words) != 3 {
		return fmt.Errorf("a request cannot begin with %.50q", rawRequest)
	}

	rawHeader := rawRequest[len(requestLine)+len("\r\n") : len(rawRequest)-len(body)]
	headerReader := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(rawHeader), len(rawHeader)))
	header, err := headerReader.ReadMIMEHeader()
	*record.request() = Request{
		Method: words[0],
		URL:    words[1],
		Host:   words[2],
		Header: http.Header(header),
		Body:   body,
	}
	return err
}
