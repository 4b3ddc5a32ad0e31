//go:build unix

package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestWhatIsHiddenIsNeverShown(t *testing.T) {
	root := resolved(stoketest.Dir(t, map[string]string{
		"usr/bin/a": "", "usr/var/data/token": "", "usr/var/other": "", "home/.ssh/key": "", "home/.nvm/bin/node": "", "real/lib/b": "",
	}))
	t.Setenv("HOME", filepath.Join(root, "home"))
	for link, target := range map[string]string{"alias": "real", "usr/var/way": "../../home/.ssh", "back": "usr/var/data"} {
		stoketest.Must(t, os.Symlink(target, filepath.Join(root, link)))
	}
	for wanted, want := range map[string]string{
		"usr usr/bin":          "usr/bin usr/var/other",
		"home home/.nvm/bin":   "home/.nvm/bin",
		"alias/lib absent":     "alias/lib real/lib",
		"back back/token":      "",
		"usr/var/data/../data": "",
	} {
		var paths []string
		for _, path := range strings.Fields(wanted) {
			paths = append(paths, root+"/"+path)
		}
		shown := showable(append(paths, "/", "/tmp", "/proc/self", "relative"), []string{filepath.Join(root, "usr/var/data")})
		if got := strings.ReplaceAll(strings.Join(shown, " "), root+"/", ""); got != want {
			t.Errorf("%s shows %q, want %q", wanted, got, want)
		}
	}
}
