package textfile_test

import (
	"testing"

	"github.com/stokefn/stoke/internal/textfile"
)

func TestDecode(t *testing.T) {
	for name, test := range map[string]struct{ data, want string }{
		"empty":            {"", ""},
		"one byte":         {"a", "a"},
		"UTF-8":            {"é\r\n", "é\r\n"},
		"UTF-8 with a BOM": {"\xef\xbb\xbfé", "é"},
		"UTF-16LE":         {"\xff\xfe\xe9\x00", "é"},
		"UTF-16BE":         {"\xfe\xff\x00\xe9", "é"},
		"half a character": {"\xff\xfea\x00b", "a\ufffd"},
		"Latin-1":          {"caf\xe9", "caf\xe9"},
	} {
		if got := string(textfile.Decode([]byte(test.data))); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
