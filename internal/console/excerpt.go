package console

import (
	"encoding/json"
	"strings"

	"github.com/dustin/go-humanize"
)

// maxExcerptBytes is how much a run's page shows of an input, an output, or a part of an error.
const maxExcerptBytes = 32 << 10

// An excerpt is the beginning of a text that may be too long to show.
type excerpt struct {
	Text string
	// TruncationNote says that Text is incomplete. It is empty if Text is complete.
	TruncationNote string
}

// htmlUnescaper undoes the escapes that Go's JSON encoder adds for HTML, so that a value reads as its author wrote it.
// The first pair skips an escaped backslash, which does not begin another escape.
var htmlUnescaper = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// textExcerpt returns up to maxExcerptBytes of a text.
func textExcerpt(text string) excerpt {
	return newExcerpt(text, len(text))
}

// jsonExcerpt returns up to maxExcerptBytes of a JSON value. A small value is indented.
func jsonExcerpt(value json.RawMessage) excerpt {
	text := htmlUnescaper.Replace(string(value))
	size := len(text)
	// Indent only if the indented value is still complete.
	if indented, ok := indentJSON([]byte(text)); ok && len(indented) <= maxExcerptBytes {
		text = indented
	}
	return newExcerpt(text, size)
}

func newExcerpt(text string, wholeSize int) excerpt {
	if len(text) <= maxExcerptBytes {
		return excerpt{Text: text}
	}
	return excerpt{
		Text:           shorten(maxExcerptBytes, text),
		TruncationNote: "Only the first " + humanize.IBytes(maxExcerptBytes) + " of " + humanize.IBytes(uint64(wholeSize)) + " are shown.",
	}
}

// shorten returns text unchanged if it has at most maxBytes. Otherwise it returns the beginning of text and an ellipsis.
func shorten(maxBytes int, text string) string {
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes], "") + "…"
}
