package pathpattern

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// encodedSlash replaces %2F in a decoded segment, so that an encoded slash is never taken for a path separator.
// A request cannot forge this byte, because decodeSegment leaves control characters encoded.
const encodedSlash = "\x00"

// A Path is a request's path, split and decoded for matching.
type Path struct {
	// Segments holds the decoded parts between slashes. The path "/" has one empty segment.
	Segments []string
	escaped  string
}

// Split divides a percent-encoded path at its slashes, and decodes each segment.
func Split(escaped string) Path {
	segments := strings.Split(strings.TrimPrefix(escaped, "/"), "/")
	if strings.Contains(escaped, "%") {
		for i, s := range segments {
			segments[i] = decodeSegment(s)
		}
	}
	return Path{Segments: segments, escaped: escaped}
}

// decodeSegment undoes percent-encoding. Control characters stay encoded, because path
// parameters are passed to the function in HTTP headers, and a header cannot contain control characters.
func decodeSegment(segment string) string {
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

// CutAfter cuts the original, percent-encoded path in two after its first n segments.
// The second part always starts with a slash.
func (p Path) CutAfter(n int) (head, rest string) {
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

// IsReserved reports whether the path belongs to one of the router's built-in endpoints, which a route cannot use.
func (p Path) IsReserved() bool {
	switch p.Segments[0] {
	case "fission-function":
		return true
	case "router-healthz", "readyz", "_version":
		return len(p.Segments) == 1
	}
	return false
}

// Decoded returns a copy of the segments in which each %2F has been decoded to a slash.
func (p Path) Decoded() []string {
	segments := make([]string, len(p.Segments))
	for i, s := range p.Segments {
		segments[i] = strings.ReplaceAll(s, encodedSlash, "/")
	}
	return segments
}

// FromRequest returns a request's path with the encoding that the client used. It reads RequestURI where it can,
// because url.URL re-encodes the whole path if the client left any special character unescaped.
func FromRequest(r *http.Request) Path {
	if escaped, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(escaped, "/") {
		return Split(escaped)
	}
	return Split("/" + strings.TrimPrefix(r.URL.EscapedPath(), "/"))
}
