package logs

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// The InfluxDB store searches with the same regular expression, so this test also checks that both stores match the same text.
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
			if got := newTextMatcher(text).matches([]byte(data)); got != want {
				t.Errorf("%q in %q: got %v", text, data, got)
			}
		}
	})
}
