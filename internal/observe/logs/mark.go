package logs

import (
	"bytes"
	"iter"

	"github.com/stokefn/stoke/internal/limit"
)

// A runtime attributes a line of output to a request by starting the line with a request mark:
// markStart, the request ID, and markEnd. The mark begins with a control character, so that ordinary
// output is not mistaken for a mark. Terminals do not display that character.
const (
	markStart          = "\x1f[request "
	markEnd            = "] "
	maxRequestIDLength = 512
)

// MaxRawLine returns how many bytes of a raw line [ParseLine] needs: the maximum line length, plus room
// for a request mark and a line ending. A caller may discard the bytes beyond that length.
func MaxRawLine(maxLength limit.Limit) int64 {
	return maxLength.Max + int64(len(markStart)+maxRequestIDLength+len(markEnd)+len("\r\n"))
}

// ParseLine parses a raw line of output, and yields its request ID and its text, as valid UTF-8 truncated to maxLength.
// The request ID is empty for text that has no request mark. A mark in the middle of the raw line starts a new line.
// That happens, for example, after a child process has printed text with no final newline.
func ParseLine(line []byte, maxLength limit.Limit) iter.Seq2[string, string] {
	return func(yield func(requestID, text string) bool) {
		var requestID []byte
		textStart := 0 // the offset of the text that belongs to requestID
		for offset := 0; offset < len(line); {
			skip := bytes.IndexByte(line[offset:], markStart[0])
			if skip < 0 {
				break
			}
			offset += skip
			nextID, ok := parseMark(line[offset:])
			if !ok {
				offset++
				continue
			}
			if offset > textStart {
				if !yield(string(requestID), sanitizeLine(line[textStart:offset], maxLength, false)) {
					return
				}
			}
			requestID = nextID
			offset += len(markStart) + len(nextID) + len(markEnd)
			textStart = offset
		}
		wasTruncated := int64(len(line)) >= MaxRawLine(maxLength)
		yield(string(requestID), sanitizeLine(line[textStart:], maxLength, wasTruncated))
	}
}

// parseMark returns the request ID of the mark at the start of output. It returns false if output does not start with a valid mark.
func parseMark(output []byte) (requestID []byte, ok bool) {
	rest, ok := bytes.CutPrefix(output, []byte(markStart))
	if !ok {
		return nil, false
	}
	rest = rest[:min(len(rest), maxRequestIDLength+len(markEnd))]
	requestID, _, found := bytes.Cut(rest, []byte(markEnd))
	return requestID, found && IsRequestID(string(requestID))
}

// IsRequestID reports whether id is a valid request ID: 1 to 512 printable ASCII characters, with no spaces.
func IsRequestID(id string) bool {
	for i := range len(id) {
		if id[i] <= ' ' || id[i] > '~' {
			return false
		}
	}
	return id != "" && len(id) <= maxRequestIDLength
}
