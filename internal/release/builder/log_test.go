package builder

import (
	"fmt"
	"strings"
	"testing"
)

func TestAReaderThatKeepsUpSeesAllOfALongLog(t *testing.T) {
	var log buildLog
	var promptReader, lateReader LogReader
	var want, got strings.Builder
	for i := range 5000 {
		line := fmt.Sprintf("\x1b[32mgrüße\x1b[0m %d %s\r\n", i, strings.Repeat("x", 40))
		_, _ = log.Write([]byte(line[:8])) // This splits the line in the middle of a character.
		_, _ = log.Write([]byte(line[8:]))
		fmt.Fprintf(&want, "grüße %d %s\n", i, strings.Repeat("x", 40))
		if i%100 == 99 {
			got.WriteString(promptReader.Next(log.String()))
		}
	}
	if got.String() != want.String() {
		t.Errorf("got %d bytes, want %d", got.Len(), want.Len())
	}
	notice, rest, _ := strings.Cut(lateReader.Next(log.String()), "\n")
	isWholeLinesFromEnd := strings.HasSuffix(want.String(), "\n"+rest)
	noticeHasCount := strings.Contains(notice, fmt.Sprint(want.Len()-len(rest)))
	if len(rest) > maxLogBytes || !isWholeLinesFromEnd || !noticeHasCount {
		t.Errorf("a late reader got %d bytes after %q", len(rest), notice)
	}
}
