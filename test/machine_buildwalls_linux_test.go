//go:build !cluster

package test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// copyGoCache gives an ordinary user's server the compiled standard library.
func (s site) copyGoCache(t *testing.T) {
	stoketest.Must(t, os.CopyFS(s.DataDir+compiledGo, os.DirFS(filledGoCache(t)+compiledGo)))
	stoketest.Must(t, exec.Command("chown", "-R", fmt.Sprint(ordinary, ":", ordinary), s.home).Run())
}

func TestBuildsAreWalledInOnEveryHost(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	for _, h := range hosts {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			site := h.prepare(t)
			buildsGo := h.refusing && !h.root // this host allows the least
			if buildsGo {
				site.copyGoCache(t)
			}
			s := site.Start(t)
			s.Deploy("other", stoketest.Dir(t, map[string]string{"main.sh": "", "build.sh": `mkdir -p "$XDG_CACHE_HOME" && touch "$XDG_CACHE_HOME/kept"`}), "-n", "other")
			s.Deploy("f", stoketest.Dir(t, map[string]string{"main.sh": "cat reached", "build.sh": fmt.Sprintf(`exec >reached
for file in %[1]s/token %[1]s/build-cache/other/other/kept %[2]s/diary; do cat "$file" && echo "$file"; done
touch %[2]s/new && echo home
echo "[$DATABASE_PASSWORD]"
ls "$XDG_CACHE_HOME"
true`, s.DataDir, site.home)}))
			if got := s.Get("/f").Expect(t, http.StatusOK, "").Body; got != "[]\n" {
				t.Errorf("a build reached %q", got)
			}
			readFile(t, s.DataDir+"/build-cache/other/other/kept")

			lib, _ := npmPackage(t, "lib", "1.0.0")
			s.Deploy("node", stoketest.Dir(t, map[string]string{
				"lib.tgz": lib, "package.json": `{"dependencies": {"lib": "file:lib.tgz"}}`, "index.js": "module.exports = async () => require('lib')",
			}))
			s.Get("/node").Expect(t, http.StatusOK, "1.0.0")
			if buildsGo {
				s.Deploy("go", "../examples/hello")
				s.Get("/go").Expect(t, http.StatusOK, "Hello, world!")
			}
		})
	}
}
