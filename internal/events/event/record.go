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

// A Record is an [Event] or a [Letter]. As bytes it is a line of JSON, a line with the
// request's method, URL and host, its headers as HTTP has them, and its body. JSON
// would not keep a header or a query that is not UTF-8.
type Record interface{ request() *Request }

func (r *Request) request() *Request { return r }

// Marshal returns a record's bytes.
func Marshal(record Record) []byte {
	r := record.request()
	b := bytes.NewBuffer(make([]byte, 0, 1024+len(r.Body)))
	_ = json.NewEncoder(b).Encode(record) // its types all encode
	fmt.Fprintf(b, "%s %s %s\r\n", r.Method, r.URL, r.Host)
	_ = r.Header.Write(b)
	b.WriteString("\r\n")
	b.Write(r.Body)
	return b.Bytes()
}

// Unmarshal reads a record, whose body then shares data's memory.
func Unmarshal(data []byte, record Record) error {
	fields, rest, _ := bytes.Cut(data, []byte("\n"))
	if err := json.Unmarshal(fields, record); err != nil {
		return err
	}
	head, body, whole := bytes.Cut(rest, []byte("\r\n\r\n"))
	line, _, _ := bytes.Cut(head, []byte("\r\n"))
	words := strings.SplitN(string(line), " ", 3)
	if !whole || len(words) != 3 {
		return fmt.Errorf("a request cannot begin with %.50q", rest)
	}
	headers := rest[len(line)+len("\r\n") : len(rest)-len(body)]
	header, err := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(headers), len(headers))).ReadMIMEHeader()
	*record.request() = Request{Method: words[0], URL: words[1], Host: words[2], Header: http.Header(header), Body: body}
	return err
}
