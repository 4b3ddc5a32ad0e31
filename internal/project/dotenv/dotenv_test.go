package dotenv_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/project/dotenv"
)

func TestValuesStayAsWritten(t *testing.T) {
	for text, want := range map[string]string{
		"":                               `map[]`,
		"# note\n\n  A=1\nA=2":           `map["A":"2"]`,
		"\ufeffexport\tA = b c \r\nB=\r": `map["A":"b c" "B":""]`,
		"A=x#y # note\nB= # note":        `map["A":"x#y" "B":""]`,
		`A=$HOME\n=it's`:                 `map["A":"$HOME\\n=it's"]`,
		`A="a\n\"b\" # $c \d" # note`:    `map["A":"a\n\"b\" # $c \\d"]`,
		"A='a\\n\r\nb'\nB=1":             `map["A":"a\\n\nb" "B":"1"]`,
		"\xff\xfeA\x00=\x00\xe9\x00":     `map["A":"é"]`,
	} {
		if got, err := dotenv.Parse(".env", []byte(text)); err != nil || fmt.Sprintf("%q", got) != want {
			t.Errorf("%q gave %q (error: %v), want %s", text, got, err, want)
		}
	}
}

func TestErrorsGiveTheLineAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"A='1\n2'\nhunter2":   ".env:3: want NAME=VALUE",
		"\nA B=hunter2":       ".env:2: want NAME=VALUE",
		"A=\"hunter2\nB=1":    ".env:1: the quote in the value of A",
		"A='hunter2' and so ": ".env:1: the quote in the value of A",
	} {
		if _, err := dotenv.Parse(".env", []byte(text)); !strings.HasPrefix(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"A=b # c\r\n", "export A='1\n2'", `A="\n\"`, "\xff\xfeA\x00=\x00"} {
		f.Add([]byte(seed))
	}
	placed := regexp.MustCompile(`^\.env(:\d+)?: `)
	f.Fuzz(func(t *testing.T, data []byte) {
		variables, err := dotenv.Parse(".env", data)
		if err != nil && !placed.MatchString(err.Error()) {
			t.Errorf("the error names no place: %v", err)
		}
		for name := range variables {
			if name == "" || strings.ContainsAny(name, "=\n ") {
				t.Errorf("%q was taken for a name", name)
			}
		}
	})
}
