//go:build !cluster

package builds

import (
	"maps"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAProjectGetsTheInterpreterThatItAsksFor(t *testing.T) {
	stoketest.Need(t, stoketest.Node22, stoketest.Python313)
	stoke := harness.StartNode(t)
	defaultNode, err := exec.Command("node", "--print", "process.versions.node").Output()
	stoketest.Must(t, err)

	// Each function answers with its own version, and then with the version of its subprocess.
	node := map[string]string{"index.js": "module.exports = async () => `${process.version.split('.')[0]} ${require('child_process').execSync('node -v')}`;"}
	python := map[string]string{"main.py": "import subprocess, sys\ndef main(): return f'{sys.version_info.minor} {subprocess.getoutput(\"python3 -V\")}'"}
	project := func(code map[string]string, name, content string) string {
		files := maps.Clone(code)
		files[name] = content
		return stoketest.Dir(t, files)
	}

	for name, c := range map[string]struct{ dir, want string }{
		"engines":         {project(node, "package.json", `{"engines": {"node": "22.x"}}`), "v22 v22."},
		"nvmrc":           {project(node, ".nvmrc", "\ufeffv22\r\n"), "v22 v22."},
		"requires-python": {project(python, "pyproject.toml", "[project]\nname = 'f'\nrequires-python = '~=3.13.0'\n"), "13 Python 3.13."},
		"python-version":  {project(python, ".python-version", "3.13\n"), "13 Python 3.13."},
	} {
		t.Run(name, func(t *testing.T) {
			stoke.Deploy(name, c.dir)
			stoke.Get("/"+name).Expect(t, http.StatusOK, c.want)
		})
	}
	t.Run("a requirement that cannot be met is refused", func(t *testing.T) {
		stderr := stoke.Fail("deploy", "--name=f", project(node, "package.json", `{"engines": {"node": ">=99"}}`))
		stoketest.Contains(t, stderr, "package.json requires Node.js >=99", strings.TrimSpace(string(defaultNode)))
	})
	t.Run("a preference that cannot be met gets a warning", func(t *testing.T) {
		_, stderr, isDeployed := stoke.Try("deploy", "--name=f", project(node, ".nvmrc", "99"))
		stoketest.Equal(t, "whether it deployed", isDeployed, true)
		stoketest.Contains(t, stderr, ".nvmrc pins Node.js 99, but the code runs on "+strings.TrimSpace(string(defaultNode)))
	})
}
