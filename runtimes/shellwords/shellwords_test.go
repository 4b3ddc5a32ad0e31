package shellwords

import (
	"reflect"
	"strings"
	"testing"
)

func TestSimpleCommandsAreSplitAsAShellWould(t *testing.T) {
	for command, want := range map[string]Simple{
		`serve  'a b' "c $PORT" d\ e`:      {Variables: map[string]string{}, Args: []string{"serve", "a b", "c 80", "d e"}},
		`A="x y" serve -p ${ABSENT:-3000}`: {Variables: map[string]string{"A": "x y"}, Args: []string{"serve", "-p", "3000"}},
		`serve "$TEXT"`:                    {Variables: map[string]string{}, Args: []string{"serve", "$(a); b"}},
	} {
		if got, _ := Split(command, []string{"PORT=80", "TEXT=$(a); b"}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestOtherCommandsAreLeftToAShell(t *testing.T) {
	for _, command := range []string{"", "A=1", "a && b", "a; b", "a | b", "a > b", "a &", "a *.js", "a $(b)", "a `b`", "a {1..999999999}", "a 'b", strings.Repeat("a", 5000)} {
		if got, isSimple := Split(command, nil); isSimple {
			t.Errorf("%.50s: got %q", command, got)
		}
	}
}
