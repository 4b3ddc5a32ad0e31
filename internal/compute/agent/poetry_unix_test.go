//go:build unix

package agent

import (
	"slices"
	"testing"
)

func TestPoetryDependenciesBecomePipRequirements(t *testing.T) {
	got, err := convertPoetryDependencies(map[string]any{
		"python": "^3.11",
		"a":      "^1.2.3",
		"b":      "^0.2.3",
		"c":      "~1.2.3",
		"d":      "~1",
		"e":      "*",
		"f":      "1.0",
		"g":      ">=1,<3",
		"h":      "~=1.2",
		"i":      map[string]any{"version": "^2", "extras": []any{"x", "y"}},
		"j":      map[string]any{"version": "1", "optional": true},
	})
	want := []string{"a>=1.2.3,==1.*", "b>=0.2.3,==0.2.*", "c>=1.2.3,==1.2.*", "d>=1,==1.*", "e", "f==1.0", "g>=1,<3", "h~=1.2", "i[x,y]>=2,==2.*"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	if _, err := convertPoetryDependencies(map[string]any{"a": map[string]any{"git": "somewhere"}}); err == nil {
		t.Error("a dependency from git was dropped without an error")
	}
}
