package console

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// noValue is shown in place of a metric that has no data, such as the latency of a function with no calls.
const noValue = "–"

// functionPath returns the URL path of a function's page.
func functionPath(namespace, name string) string {
	return rootPath + "functions/" + url.PathEscape(namespace) + "/" + url.PathEscape(name)
}

// cliArgs returns the arguments that identify a function or a run in a stoke command, such as "checkout -n shop".
func cliArgs(namespace, name string) string {
	if namespace == "default" {
		return name
	}
	return name + " -n " + namespace
}

// shortVersion removes the function's name from a version's name. For example, it returns "v3" for "hello-v3".
func shortVersion(name string) string {
	return name[strings.LastIndex(name, "-v")+1:]
}

// formatCount formats n with commas between the thousands.
func formatCount(n int64) string {
	return humanize.Comma(n)
}

// formatPlural returns a count followed by a noun, such as "1 event" or "2 events".
func formatPlural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return formatCount(int64(n)) + " " + noun
}

// formatNumber rounds x to about three digits. Large numbers get the suffix k or M.
func formatNumber(x float64) string {
	switch {
	case x >= 1e6:
		return formatNumber(x/1e6) + "M"
	case x >= 1e4:
		return formatNumber(x/1e3) + "k"
	case x >= 100:
		return formatCount(int64(math.Round(x)))
	case x >= 1:
		return strconv.FormatFloat(math.Round(x*10)/10, 'f', -1, 64)
	}
	return strconv.FormatFloat(math.Round(x*100)/100, 'f', -1, 64)
}

func formatPercent(part, whole int64) string {
	switch {
	case whole == 0:
		return noValue
	case part > 0 && part*1000 < whole:
		return "<0.1%"
	}
	return formatNumber(100*float64(part)/float64(whole)) + "%"
}

func formatLatency(seconds float64) string {
	switch {
	case seconds == 0:
		return noValue
	case seconds < 1:
		return formatNumber(seconds*1000) + " ms"
	}
	return formatNumber(seconds) + " s"
}

func formatRate(perSecond float64) string {
	if perSecond == 0 {
		return noValue
	}
	return formatNumber(perSecond) + "/s"
}

// formatDuration formats d in at most two units, such as "12 ms", "3 min 20 s" or "2 d 4 h".
func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return formatNumber(d.Seconds()*1000) + " ms"
	case d < time.Minute:
		return formatNumber(d.Seconds()) + " s"
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%d d %d h", d/day, d%day/time.Hour)
}

// formatDurationBetween formats the time from start until finish, or until now if finish is zero.
func formatDurationBetween(start, finish time.Time) string {
	return formatDuration(elapsed(start, finish, time.Now()))
}

// formatRelativeTime describes t relative to the current time, such as "3 minutes ago" or "2 hours from now".
func formatRelativeTime(t time.Time) string {
	if time.Since(t).Abs() < time.Second {
		return "just now"
	}
	return humanize.Time(t)
}

// formatSentence turns an error message into a sentence, with a capital first letter and a final full stop.
func formatSentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

// formatBody formats a request or response body for display. It indents JSON, and leaves other text as it is.
// For binary data, it returns the size and a hex dump of the first bytes.
func formatBody(body []byte) string {
	const maxHexDumpBytes = 1 << 10
	if isBinary(body) {
		dump := hex.Dump(body[:min(len(body), maxHexDumpBytes)])
		return fmt.Sprintf("%s of binary data\n\n%s", formatPlural(len(body), "byte"), dump)
	}
	if indented, ok := indentJSON(body); ok {
		return indented
	}
	return strings.ToValidUTF8(string(body), "\uFFFD")
}

// isBinary reports whether body contains a NUL byte or is not UTF-8. It allows up to three invalid bytes,
// because a text body may have been truncated in the middle of a character.
func isBinary(body []byte) bool {
	invalidBytes := len(body) - len(bytes.ToValidUTF8(body, nil))
	return invalidBytes >= utf8.UTFMax || bytes.IndexByte(body, 0) >= 0
}

// indentJSON returns body as indented JSON. It returns false if body is not JSON, is too large, or may be nested too deeply.
func indentJSON(body []byte) (string, bool) {
	const (
		maxBytes = 64 << 10
		// The size of the indented text grows with the square of the nesting depth.
		// The number of opening brackets is an upper bound on that depth.
		maxOpeningBrackets = 500
	)
	openingBrackets := bytes.Count(body, []byte("[")) + bytes.Count(body, []byte("{"))
	if len(body) > maxBytes || openingBrackets > maxOpeningBrackets {
		return "", false
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, body, "", "  "); err != nil {
		return "", false
	}
	return indented.String(), true
}
