//go:build !cluster

package sandbox

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// copyGoCache copies the compiled Go standard library into the data directory, and makes the ordinary user its owner.
func (s hostSetup) copyGoCache(t *testing.T) {
	stoketest.Must(t, os.CopyFS(s.DataDir+harness.GoBuildCache, os.DirFS(harness.SharedCacheDir(t)+harness.GoBuildCache)))
	stoketest.Must(t, exec.Command("chown", "-R", fmt.Sprint(ordinaryUID, ":", ordinaryUID), s.home).Run())
}

func TestBuildsAreSandboxedOnEveryHost(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	for _, host := range hosts {
		t.Run(host.name, func(t *testing.T) {
			t.Parallel()
			setup := host.prepare(t)
			// The slow Go build runs only on the most restricted host.
			buildsGo := host.refusesNamespaces && !host.isRoot
			if buildsGo {
				setup.copyGoCache(t)
			}
			stoke := setup.Start(t)
			stoke.Deploy("other", stoketest.Dir(t, map[string]string{"main.sh": "", "build.sh": `mkdir -p "$XDG_CACHE_HOME" && touch "$XDG_CACHE_HOME/kept"`}), "-n", "other")
			stoke.Deploy("f", stoketest.Dir(t, map[string]string{"main.sh": "cat reached", "build.sh": fmt.Sprintf(`exec >reached
for file in %[1]s/token %[1]s/build-cache/other/other/kept %[2]s/diary; do cat "$file" && echo "$file"; done
touch %[2]s/new && echo home
echo "[$DATABASE_PASSWORD]"
ls "$XDG_CACHE_HOME"
true`, stoke.DataDir, setup.home)}))
			if got := stoke.Get("/f").Expect(t, http.StatusOK, "").Body; got != "[]\n" {
				t.Errorf("a build reached %q", got)
			}
			harness.ReadFile(t, stoke.DataDir+"/build-cache/other/other/kept")

			lib, _ := harness.NPMPackage(t, "lib", "1.0.0")
			stoke.Deploy("node", stoketest.Dir(t, map[string]string{
				"lib.tgz": lib, "package.json": `{"dependencies": {"lib": "file:lib.tgz"}}`, "index.js": "module.exports = async () => require('lib')",
			}))
			stoke.Get("/node").Expect(t, http.StatusOK, "1.0.0")
			if buildsGo {
				stoke.Deploy("go", "../../examples/hello")
				stoke.Get("/go").Expect(t, http.StatusOK, "Hello, world!")
			}
		})
	}
}
