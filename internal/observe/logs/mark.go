package logs

import (
	"bytes"
	"iter"

	"github.com/stokefn/stoke/internal/limit"
)

// A runtime says whose a line is by beginning it with a mark: markStart, the request's
// id, and markEnd. The control character keeps ordinary output from passing for one,
// and terminals do not show it.
const (
	markStart, markEnd = "\x1f[request ", "] "
	maxRequestID       = 512
)

// Room is how much of a line of output [Lines] needs to see.
func Room(longest limit.Limit) int64 {
	return longest.Max + int64(len(markStart)+maxRequestID+len(markEnd)+len("\r\n"))
}

// Lines yields the request id and the text of a line of output, as it is kept. It yields
// more than one if a mark follows something else, such as what a child process left unended.
func Lines(line []byte, longest limit.Limit) iter.Seq2[string, string] {
	return func(yield func(requestID, text string) bool) {
		var id []byte
		from := 0
		for at := 0; at < len(line); at++ {
			skip := bytes.IndexByte(line[at:], markStart[0])
			if skip < 0 {
				break
			}
			at += skip
			next, ok := markAt(line[at:])
			if !ok {
				continue
			}
			if at > from && !yield(string(id), text(line[from:at], longest, false)) {
				return
			}
			id, from = next, at+len(markStart)+len(next)+len(markEnd)
			at = from - 1
		}
		yield(string(id), text(line[from:], longest, int64(len(line)) >= Room(longest)))
	}
}

// markAt returns the id in the mark that some output begins with.
func markAt(output []byte) (id []byte, ok bool) {
	rest, ok := bytes.CutPrefix(output, []byte(markStart))
	if ok {
		id, _, ok = bytes.Cut(rest[:min(len(rest), maxRequestID+len(markEnd))], []byte(markEnd))
	}
	return id, ok && IsRequestID(string(id))
}

// IsRequestID reports whether a text could be a request's id: printable ASCII with no space.
func IsRequestID(id string) bool {
	for i := range len(id) {
		if id[i] <= ' ' || id[i] > '~' {
			return false
		}
	}
	return id != "" && len(id) <= maxRequestID
}
