package datadir_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// wantOnlyPrivate checks that dir holds one file, which only its owner can read.
func wantOnlyPrivate(t *testing.T, dir, name string) {
	t.Helper()
	info, err := os.Stat(filepath.Join(dir, name))
	stoketest.Must(t, err)
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || info.Mode() != 0o600 {
		t.Errorf("got %v with mode %v, want %s alone with 0600", entries, info.Mode(), name)
	}
}

func TestTheMostSpecificDirectoryWins(t *testing.T) {
	t.Setenv("HOME", "/home")
	for _, tc := range []struct{ flag, variable, xdg, want string }{
		{"/flag", "/variable", "/xdg", "/flag"},
		{"", "/variable", "/xdg", "/variable"},
		{"", "", "/xdg", "/xdg/stoke"},
		{"", "", "", "/home/.local/share/stoke"},
	} {
		t.Setenv("STOKE_DATA_DIR", tc.variable)
		t.Setenv("XDG_DATA_HOME", tc.xdg)
		if got := datadir.Resolve(tc.flag); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestEndpointsArePublishedPrivatelyUntilUnpublished(t *testing.T) {
	dir := stoketest.Dir(t, map[string]string{"server.json": `{"api": "a", "router": "r", "token": "t"}`})
	if got, err := datadir.ReadEndpoints(dir); err != nil || got != (datadir.Endpoints{API: "a", Router: "r", Token: "t"}) {
		t.Errorf("the documented form: got %+v, %v", got, err)
	}
	want := datadir.Endpoints{API: "api", Router: "router", Token: "token"}
	stoketest.Must(t, datadir.Publish(dir, want))
	if got, err := datadir.ReadEndpoints(dir); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	wantOnlyPrivate(t, dir, "server.json")

	stoketest.Must(t, errors.Join(datadir.Unpublish(dir), datadir.Unpublish(dir)))
	if _, err := datadir.ReadEndpoints(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want ErrNotExist", err)
	}
}

func TestADamagedEndpointsFileSaysWhatToDo(t *testing.T) {
	path := stoketest.File(t, "server.json", `{"api":`)
	if _, err := datadir.ReadEndpoints(filepath.Dir(path)); err == nil || !strings.Contains(err.Error(), path+" is damaged; restart the server") {
		t.Errorf("got %v", err)
	}
}

func TestATokenIsMadeOnceAndKept(t *testing.T) {
	token := func(dir string) string {
		token, err := datadir.Token(dir)
		stoketest.Must(t, err)
		return token
	}
	for _, dir := range []string{t.TempDir(), stoketest.Dir(t, map[string]string{"token": " \n"})} {
		if first := token(dir); len(first) < 26 || first != token(dir) || first == token(t.TempDir()) {
			t.Errorf("got %q and then %q, want one long token of the directory's own", first, token(dir))
		}
		wantOnlyPrivate(t, dir, "token")
	}
	if got := token(stoketest.Dir(t, map[string]string{"token": "chosen\r\n"})); got != "chosen" {
		t.Errorf("got %q, want the operator's token", got)
	}
}
