package spec_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/project/spec"
)

func FuzzRead(f *testing.F) {
	for _, seed := range []string{environment, route, "kind: List\nitems: [{kind: Secret}]", "\t{", `{"kind": "function", "spec": {"env": [{"naem": 1}]}}`, "a: &a [*a]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, err := read(text)
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error names no place: %v", err)
		}
		for _, obj := range set.Objects() {
			if problems := obj.Validate(); len(problems) > 0 {
				t.Errorf("an invalid object was let in: %v", problems)
			}
		}
	})
}

func FuzzReadDotenv(f *testing.F) {
	for _, seed := range []string{"A=b # c\r\n", "export A='1\n2'", `A="\n\"`, "\xff\xfeA\x00=\x00"} {
		f.Add([]byte(seed))
	}
	placed := regexp.MustCompile(`^\.env(:\d+)?: `)
	f.Fuzz(func(t *testing.T, data []byte) {
		variables, err := spec.ReadDotenv(".env", data)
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
