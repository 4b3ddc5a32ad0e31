package logs

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// InfluxDB searches with such an expression, so this also keeps the stores alike.
func FuzzSearchAgreesWithRegexp(f *testing.F) {
	f.Add("@AZ[`az{ and eight more", "`AZ{ AND")
	f.Add("@AZ[`az{ and eight more", "`az{`az{")
	f.Add("300 \u212a in the Straße of 𐐀", "k IN THE STRA\u1e9eE OF 𐐨")
	f.Add("Ошибка: claſs", "оШИБКА: CLASS")
	f.Fuzz(func(t *testing.T, data, text string) {
		if !utf8.ValidString(data) || !utf8.ValidString(text) {
			t.Skip()
		}
		for _, text := range []string{text, strings.ToUpper(data)} {
			want := regexp.MustCompile("(?i)" + regexp.QuoteMeta(text)).MatchString(data)
			if got := newSearch(text).in([]byte(data)); got != want {
				t.Errorf("%q in %q: got %v", text, data, got)
			}
		}
	})
}
