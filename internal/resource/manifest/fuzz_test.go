package manifest_test

import (
	"strings"
	"testing"
)

func FuzzRead(f *testing.F) {
	for _, seed := range []string{environment, route, "kind: List\nitems: [{kind: Secret}]", "\t{", `{"kind": "function", "spec": {"env": [{"naem": 1}]}}`, "a: &a [*a]"} {
		f.Add(seed)
	}
	f.Add("{kind: WorkflowRun, spec: {input: [&a {b: [1.5, ~]}, {<<: *a, c: 2.50}]}}")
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
