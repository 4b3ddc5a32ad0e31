package pathpattern

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// encodedSlash stands for %2F inside a decoded segment, so that it separates
// nothing. No request can forge it, because control characters stay encoded.
const encodedSlash = "\x00"

// A Path is a request's path, split and decoded for matching.
type Path struct {
	// Segments are decoded. "/" has one, which is empty.
	Segments []string
	escaped  string
}

// Split prepares a path, as it was sent, for matching.
func Split(escaped string) Path {
	segments := strings.Split(strings.TrimPrefix(escaped, "/"), "/")
	if strings.Contains(escaped, "%") {
		for i, s := range segments {
			segments[i] = decode(s)
		}
	}
	return Path{Segments: segments, escaped: escaped}
}

// decode undoes percent-encoding, except for control characters: parameters
// travel in headers, which cannot hold them.
func decode(segment string) string {
	text, err := url.PathUnescape(segment)
	if err != nil {
		return segment
	}
	var b strings.Builder
	for _, c := range []byte(text) {
		switch {
		case c == '/':
			b.WriteString(encodedSlash)
		case c < ' ' || c == 0x7f:
			fmt.Fprintf(&b, "%%%02X", c)
		default:
			b.WriteByte(c)
		}
	}
	return b.String()
}

// After divides the path, as it was sent, after its first n segments. The rest
// always starts with a slash.
func (p Path) After(n int) (head, rest string) {
	end := 0
	for range n {
		next := strings.IndexByte(p.escaped[end+1:], '/')
		if next < 0 {
			return p.escaped, "/"
		}
		end += 1 + next
	}
	return p.escaped[:end], p.escaped[end:]
}

// Reserved reports whether the router keeps the path for itself.
func (p Path) Reserved() bool {
	switch p.Segments[0] {
	case "fission-function":
		return true
	case "router-healthz", "readyz", "_version":
		return len(p.Segments) == 1
	}
	return false
}

// Decoded returns the segments with their encoded slashes restored.
func (p Path) Decoded() []string {
	segments := make([]string, len(p.Segments))
	for i, s := range p.Segments {
		segments[i] = strings.ReplaceAll(s, encodedSlash, "/")
	}
	return segments
}

// Of returns a request's path as the client sent it. url.URL re-encodes a path
// that has characters which it would have escaped.
func Of(r *http.Request) Path {
	if escaped, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(escaped, "/") {
		return Split(escaped)
	}
	return Split("/" + strings.TrimPrefix(r.URL.EscapedPath(), "/"))
}
