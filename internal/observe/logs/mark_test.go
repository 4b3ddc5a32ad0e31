package logs_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/logs"
)

func mark(id string) string { return "\x1f[request " + id + "] " }

func TestMarksBecomeRequestIDs(t *testing.T) {
	const cut = " [cut: over the limit on log line length, 16KiB (the server's --max-log-line)]"
	full, longest := strings.Repeat("x", 16<<10), strings.Repeat("i", 512)
	r := newRecorder(t, 16<<10, 1<<20)
	for name, tc := range map[types.UID]struct {
		output string
		want   []string
	}{
		"one line only":       {mark("a") + "x\ny\n", []string{"a|x", "|y"}},
		"an empty line":       {mark("a") + "\r\n", []string{"a|"}},
		"any printable id":    {mark(`t@1:2]["`) + " x] y\n", []string{`t@1:2]["| x] y`}},
		"after unended text":  {"child" + mark("a") + "x" + mark("b") + "y\n", []string{"|child", "a|x", "b|y"}},
		"the last of two":     {mark("a") + mark("b") + "y\n", []string{"b|y"}},
		"only like one":       {"[request a] x\n\x1fy\n" + mark("") + "\n" + mark("a b") + "\n", []string{"|[request a] x", "|\x1fy", "|" + mark(""), "|" + mark("a b")}},
		"too long an id":      {mark(longest+"i") + "\n", []string{"|" + mark(longest+"i")}},
		"no part of the line": {mark(longest) + full + "\r\n", []string{longest + "|" + full}},
		"a line that is cut":  {mark("a") + full + full + "\n", []string{"a|" + full + cut}},
	} {
		t.Run(string(name), func(t *testing.T) {
			r.print(name, tc.output)
			var got []string
			for _, record := range r.records(name) {
				got = append(got, record.RequestID+"|"+record.Message)
			}
			wantLines(t, got, tc.want...)
		})
	}
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("a" + mark("b") + "c\xff\x1f[request "))
	f.Fuzz(func(t *testing.T, output []byte) {
		for id, text := range logs.ParseLine(output, limit.Limit{Max: 20}) {
			if !utf8.ValidString(text) || (id != "" && !strings.Contains(string(output), mark(id))) {
				t.Errorf("got %q and %q", id, text)
			}
		}
	})
}
