package builder

import (
	"fmt"
	"strings"
	"testing"
)

func TestAReaderThatKeepsUpSeesAllOfALongLog(t *testing.T) {
	var log buildLog
	var prompt, late LogReader
	var want, got strings.Builder
	for i := range 5000 {
		line := fmt.Sprintf("\x1b[32mgrüße\x1b[0m %d %s\r\n", i, strings.Repeat("x", 40))
		_, _ = log.Write([]byte(line[:8])) // inside a character
		_, _ = log.Write([]byte(line[8:]))
		fmt.Fprintf(&want, "grüße %d %s\n", i, strings.Repeat("x", 40))
		if i%100 == 99 {
			got.WriteString(prompt.Next(log.String()))
		}
	}
	if got.String() != want.String() {
		t.Errorf("got %d bytes, want %d", got.Len(), want.Len())
	}
	end := late.Next(log.String())
	if notice, rest, _ := strings.Cut(end, "\n"); len(rest) > keptLog || !strings.HasSuffix(want.String(), "\n"+rest) || !strings.Contains(notice, fmt.Sprint(want.Len()-len(rest))) {
		t.Errorf("a late reader got %d bytes after %q", len(rest), notice)
	}
}
