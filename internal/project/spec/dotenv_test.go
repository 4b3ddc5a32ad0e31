package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/project/spec"
)

func TestDotenvValuesStayAsWritten(t *testing.T) {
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
		if got, err := spec.ReadDotenv(".env", []byte(text)); err != nil || fmt.Sprintf("%q", got) != want {
			t.Errorf("%q gave %q (error: %v), want %s", text, got, err, want)
		}
	}
}

func TestDotenvErrorsGiveTheLineAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"A='1\n2'\nhunter2":   ".env:3: want NAME=VALUE",
		"\nA B=hunter2":       ".env:2: want NAME=VALUE",
		"A=\"hunter2\nB=1":    ".env:1: the quote in the value of A",
		"A='hunter2' and so ": ".env:1: the quote in the value of A",
	} {
		if _, err := spec.ReadDotenv(".env", []byte(text)); !strings.HasPrefix(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}
