// Package textfile turns the bytes of a user's file into UTF-8 text.
package textfile

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode removes a byte order mark. If the mark says that the data is UTF-16, Decode also converts the data to UTF-8.
// Data with no mark is returned as it is.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // these decoders never fail on complete input
	return text
}

// Read reads a file, and decodes it with [Decode].
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return Decode(data), err
}
