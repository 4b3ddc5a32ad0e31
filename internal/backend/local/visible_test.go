//go:build unix

package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAHiddenPathIsNeverVisible(t *testing.T) {
	root := realPath(stoketest.Dir(t, map[string]string{
		"usr/bin/a":          "",
		"usr/var/data/token": "",
		"usr/var/other":      "",
		"home/.ssh/key":      "",
		"home/.nvm/bin/node": "",
		"real/lib/b":         "",
	}))
	t.Setenv("HOME", filepath.Join(root, "home"))
	links := map[string]string{"alias": "real", "usr/var/way": "../../home/.ssh", "back": "usr/var/data"}
	for link, target := range links {
		stoketest.Must(t, os.Symlink(target, filepath.Join(root, link)))
	}
	hidden := []string{filepath.Join(root, "usr/var/data")}

	// Each key lists the paths that are asked for, and its value lists the paths that become visible.
	tests := map[string]string{
		"usr usr/bin":          "usr/bin usr/var/other",
		"home home/.nvm/bin":   "home/.nvm/bin",
		"alias/lib absent":     "alias/lib real/lib",
		"back back/token":      "",
		"usr/var/data/../data": "",
	}
	for requested, want := range tests {
		var paths []string
		for _, path := range strings.Fields(requested) {
			paths = append(paths, root+"/"+path)
		}
		paths = append(paths, "/", "/tmp", "/proc/self", "relative") // None of these may ever become visible.
		visible := selectVisible(paths, hidden)
		if got := strings.ReplaceAll(strings.Join(visible, " "), root+"/", ""); got != want {
			t.Errorf("%s shows %q, want %q", requested, got, want)
		}
	}
}
