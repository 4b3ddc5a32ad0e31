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

// none stands where there is nothing to measure.
const none = "–"

func functionPath(namespace, name string) string {
	return root + "functions/" + url.PathEscape(namespace) + "/" + url.PathEscape(name)
}

// shortVersion turns hello-v3 into v3.
func shortVersion(name string) string { return name[strings.LastIndex(name, "-v")+1:] }

func count(n int64) string { return humanize.Comma(n) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(int64(n)) + " " + noun
}

// figure rounds to about three digits.
func figure(x float64) string {
	switch {
	case x >= 1e6:
		return figure(x/1e6) + "M"
	case x >= 1e4:
		return figure(x/1e3) + "k"
	case x >= 100:
		return count(int64(math.Round(x)))
	case x >= 1:
		return strconv.FormatFloat(math.Round(x*10)/10, 'f', -1, 64)
	}
	return strconv.FormatFloat(math.Round(x*100)/100, 'f', -1, 64)
}

func percent(part, whole int64) string {
	switch {
	case whole == 0:
		return none
	case part > 0 && part*1000 < whole:
		return "<0.1%"
	}
	return figure(100*float64(part)/float64(whole)) + "%"
}

func latency(seconds float64) string {
	switch {
	case seconds == 0:
		return none
	case seconds < 1:
		return figure(seconds*1000) + " ms"
	}
	return figure(seconds) + " s"
}

func rate(perSecond float64) string {
	if perSecond == 0 {
		return none
	}
	return figure(perSecond) + "/s"
}

func ago(t time.Time) string {
	if time.Since(t).Abs() < time.Second {
		return "just now"
	}
	return humanize.Time(t)
}

// sentence makes one of an error's text.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

// readable returns a body as text: JSON indented, and the start of what is not text in hex.
func readable(body []byte) string {
	const mostHex, mostIndented = 1 << 10, 64 << 10
	text := bytes.ToValidUTF8(body, nil)
	if len(body)-len(text) >= utf8.UTFMax || bytes.IndexByte(body, 0) >= 0 { // a cut may have split one character
		return fmt.Sprintf("%s that are not text\n\n%s", plural(len(body), "byte"), hex.Dump(body[:min(len(body), mostHex)]))
	}
	// Indentation grows with the square of the depth.
	var indented bytes.Buffer
	if nests := bytes.Count(body, []byte("[")) + bytes.Count(body, []byte("{")); len(body) <= mostIndented && nests <= 500 && json.Indent(&indented, body, "", "  ") == nil {
		return indented.String()
	}
	return strings.ToValidUTF8(string(body), "\uFFFD")
}
