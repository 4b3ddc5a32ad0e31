package builder

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// maxLogBytes is the most build output that a package's status holds. Earlier output is dropped.
	maxLogBytes = 64 << 10
	// maxPartialLineBytes is how long an unfinished line may grow before it is added to the log anyway.
	maxPartialLineBytes = maxLogBytes / 4
	// truncationNotice is the format of the first line of a log whose beginning was dropped.
	truncationNotice = "[%d earlier bytes are left out]\n"
)

// unprintable matches terminal escape sequences, and all control characters except tab and line feed.
var unprintable = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]`)

// A buildLog is a writer that keeps the end of a build's output, as plain text.
type buildLog struct {
	mu           sync.Mutex
	text         []byte
	droppedBytes int
	// partialLine is the output since the last line ending. It is held back because it may end in the middle of a character.
	partialLine []byte
}

func (l *buildLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partialLine = append(l.partialLine, p...)
	end := bytes.LastIndexAny(l.partialLine, "\r\n") + 1
	if len(l.partialLine)-end > maxPartialLineBytes {
		end = len(l.partialLine)
	}
	l.text = append(l.text, toPlainText(l.partialLine[:end])...)
	l.partialLine = l.partialLine[end:]
	l.truncateLocked()
	return len(p), nil
}

// truncateLocked drops the beginning of the log until the log fits in maxLogBytes.
// It cuts after a line ending if there is one nearby, and never in the middle of a character.
func (l *buildLog) truncateLocked() {
	cut := len(l.text) - maxLogBytes
	if cut <= 0 {
		return
	}
	nearby := l.text[cut:min(len(l.text), cut+1024)]
	cut += bytes.IndexByte(nearby, '\n') + 1
	for cut < len(l.text) && !utf8.RuneStart(l.text[cut]) {
		cut++
	}
	l.text = l.text[cut:]
	l.droppedBytes += cut
}

func toPlainText(output []byte) []byte {
	return unprintable.ReplaceAll(bytes.ToValidUTF8(output, []byte("\uFFFD")), nil)
}

// flush adds any unfinished line to the log. It must be called only after the builder has stopped writing.
func (l *buildLog) flush() {
	if len(l.partialLine) > 0 {
		_, _ = l.Write([]byte("\n"))
	}
}

func (l *buildLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.droppedBytes > 0 {
		return fmt.Sprintf(truncationNotice, l.droppedBytes) + string(l.text)
	}
	return string(l.text)
}

// A LogReader extracts the new output from successive copies of the build log in a package's status.
// If the build restarts, the reader starts again from the beginning of the new log.
type LogReader struct {
	offset int // How many bytes of the build's whole output the reader has passed.
}

// Next returns the part of log that earlier calls have not returned.
// If some unread output has already been dropped from the log, the result begins with a notice of that.
func (r *LogReader) Next(log string) string {
	text, droppedBytes := cutTruncationNotice(log)
	start := r.offset - droppedBytes
	r.offset = droppedBytes + len(text)
	switch {
	case start > len(text): // The log has become shorter, so the build has restarted.
		return text
	case start < 0:
		return fmt.Sprintf(truncationNotice, -start) + text
	}
	return text[start:]
}

// cutTruncationNotice returns a log without its truncation notice, and the number of dropped bytes that the notice gave.
func cutTruncationNotice(log string) (text string, droppedBytes int) {
	_, err := fmt.Sscanf(log, truncationNotice, &droppedBytes)
	if err != nil || droppedBytes <= 0 {
		return log, 0
	}
	_, text, _ = strings.Cut(log, "\n")
	return text, droppedBytes
}
