package builder

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

const (
	// keptLog is how much of a log's end a status holds, after a line in the form of cutNotice.
	keptLog   = 64 << 10
	cutNotice = "[%d earlier bytes are left out]\n"
)

// unprintable is terminals' escape sequences, and the control characters that are not tabs or line feeds.
var unprintable = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]`)

// A buildLog keeps the end of a build's output, as plain text.
type buildLog struct {
	mu      sync.Mutex
	text    []byte
	cut     int
	partial []byte // a line that has not ended, and so may end in half a character
}

func (l *buildLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, p...)
	end := bytes.LastIndexAny(l.partial, "\r\n") + 1
	if len(l.partial)-end > keptLog/4 {
		end = len(l.partial)
	}
	l.text, l.partial = append(l.text, plain(l.partial[:end])...), l.partial[end:]
	if over := len(l.text) - keptLog; over > 0 {
		over += bytes.IndexByte(l.text[over:min(len(l.text), over+1024)], '\n') + 1
		for over < len(l.text) && l.text[over]&0xc0 == 0x80 {
			over++
		}
		l.text, l.cut = l.text[over:], l.cut+over
	}
	return len(p), nil
}

func plain(output []byte) []byte {
	return unprintable.ReplaceAll(bytes.ToValidUTF8(output, []byte("\uFFFD")), nil)
}

// flush takes the last line, once no more will come.
func (l *buildLog) flush() {
	if len(l.partial) > 0 {
		_, _ = l.Write([]byte("\n"))
	}
}

func (l *buildLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut > 0 {
		return fmt.Sprintf(cutNotice, l.cut) + string(l.text)
	}
	return string(l.text)
}

// A LogReader follows the log in a package's status. It starts again when the build does.
type LogReader struct{ seen int }

// Next returns the part of a log that is new.
func (r *LogReader) Next(log string) string {
	var cut int
	if _, err := fmt.Sscanf(log, cutNotice, &cut); err == nil && cut > 0 {
		_, log, _ = strings.Cut(log, "\n")
	} else {
		cut = 0
	}
	from := r.seen - cut
	if r.seen = cut + len(log); from > len(log) {
		return log
	} else if from < 0 {
		return fmt.Sprintf(cutNotice, -from) + log
	}
	return log[from:]
}
