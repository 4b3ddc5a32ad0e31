//go:build !cluster

package builds

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// packSetuptools prints the file name of a wheel of the installed setuptools, a newline, and then the wheel.
const packSetuptools = `import importlib.metadata, io, sys, zipfile
installed = importlib.metadata.distribution('setuptools')
info = f'setuptools-{installed.version}.dist-info/'
wheel = io.BytesIO()
with zipfile.ZipFile(wheel, 'w') as archive:
    site = installed.locate_file('')
    for file in [*site.glob('setuptools/**/*'), *site.glob('_distutils_hack/*.py'), *site.glob('distutils-precedence.pth')]:
        if file.is_file() and file.suffix != '.pyc':
            archive.write(file, file.relative_to(site))
    archive.writestr(info + 'METADATA', f'Metadata-Version: 2.1\nName: setuptools\nVersion: {installed.version}\n')
    archive.writestr(info + 'WHEEL', 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n')
    archive.writestr(info + 'entry_points.txt', installed.read_text('entry_points.txt'))
    archive.writestr(info + 'RECORD', '')
sys.stdout.buffer.write(f'setuptools-{installed.version}-py3-none-any.whl\n'.encode() + wheel.getvalue())`

// A packageIndex serves wheels as a Python package index does, and counts its requests.
type packageIndex struct {
	url      string
	requests atomic.Int32
}

// newPackageIndex serves wheels, which maps file names to contents.
func newPackageIndex(t *testing.T, wheels map[string]string) *packageIndex {
	index := &packageIndex{}
	index.url = stoketest.Serve(t, "127.0.0.1", func(w http.ResponseWriter, r *http.Request) {
		index.requests.Add(1)
		name := strings.Trim(r.URL.Path, "/")
		if content, isWheel := wheels[name]; isWheel {
			_, _ = io.WriteString(w, content)
			return
		}
		w.Header().Set("Content-Type", "text/html")
		for file, content := range wheels {
			if strings.HasPrefix(file, name+"-") {
				fmt.Fprintf(w, `<!DOCTYPE html><a href="/%s#sha256=%x">%[1]s</a>`, file, sha256.Sum256([]byte(content)))
			}
		}
	})
	return index
}

// wheelsOf returns wheels at version 1.0. packages maps each package's name to its files.
func wheelsOf(t *testing.T, packages map[string]map[string]string) map[string]string {
	wheels := map[string]string{}
	for name, files := range packages {
		filename, content := wheelWithFiles(t, name, "1.0", files)
		wheels[filename] = content
	}
	return wheels
}

const subprocesses = `import subprocess, sys
def main():
    commands = [['greet'], [sys.executable, '-m', 'tool'], ['python', '-c', 'import tool; tool.run()'], ['python3', 'jobs/job.py']]
    outputs = [subprocess.check_output(command, text=True) for command in commands]
    outputs.append(subprocess.check_output([sys.executable, '-I', '-m', 'tool'], text=True, cwd='/', env={}))
    return ' '.join(output.strip() for output in outputs)
`

func TestPythonDependenciesBehaveAsInAVirtualEnvironment(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Pip, stoketest.Setuptools)
	wheels := wheelsOf(t, map[string]map[string]string{
		"tool": {
			"tool.py":                             "def run(): print('ran')\nif __name__ == '__main__': run()",
			"tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = tool:run\n",
		},
		"careless": {"utils/__init__.py": "OWNER = 'dependency'", "main.py": "raise SystemExit"},
		"hooked":   {"hooked.pth": "extra\nimport os; os.environ['HOOK'] = 'hooked'\n", "extra/hidden.py": "WORD = 'found'"},
		"spaced":   {"company/billing.py": "WORD = 'billing'"},
	})
	output, err := exec.Command("python3", "-c", packSetuptools).Output()
	stoketest.Must(t, err)
	name, content, _ := strings.Cut(string(output), "\n")
	wheels[name] = content
	stoke := stoketest.Setup{Env: []string{"PIP_INDEX_URL=" + newPackageIndex(t, wheels).url}}.Start(t)

	for _, c := range []struct {
		name, want string
		files      map[string]string
	}{
		{"own modules win, and .pth files and namespace packages work", "mine found hooked billing shipping", map[string]string{
			"requirements.txt":    "careless\nhooked\nspaced\n",
			"utils.py":            "OWNER = 'mine'",
			"company/shipping.py": "WORD = 'shipping'",
			"main.py": "import hidden, os, utils\nfrom company import billing, shipping\n" +
				"def main(): return ' '.join([utils.OWNER, hidden.WORD, os.environ['HOOK'], billing.WORD, shipping.WORD])",
		}},
		{"subprocesses find the dependencies of a Pipfile", "ran ran ran ran ran", map[string]string{
			"Pipfile": "\ufeff[packages]\r\ntool = \"*\"\r\n[dev-packages]\r\nabsent = \"*\"\r\n", "main.py": subprocesses, "jobs/job.py": "import tool; tool.run()",
		}},
		{"an editable install of a src layout", "0.3 sold", map[string]string{
			"requirements.txt":     "-e .\n",
			"pyproject.toml":       "[project]\nname = 'shop'\nversion = '0.3'\nscripts = {sell = 'shop:sell'}\n",
			"src/shop/__init__.py": "def sell(): print('sold')",
			"main.py":              "import importlib.metadata as m, shop, subprocess\ndef main(): return m.version('shop') + ' ' + subprocess.check_output('sell', text=True)",
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			stoke.Deploy("f", stoketest.Dir(t, c.files))
			stoke.Get("/f").Expect(t, http.StatusOK, c.want)
		})
	}
}

func TestAPrivatePackageIsNeverTakenFromTheDefaultIndex(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.UV, stoketest.Poetry, stoketest.SystemPython)
	public := newPackageIndex(t, wheelsOf(t, map[string]map[string]string{"lib": {"lib.py": "ORIGIN = 'public'"}}))
	private := newPackageIndex(t, wheelsOf(t, map[string]map[string]string{"lib": {"lib.py": "ORIGIN = 'private'"}}))
	projects := map[string]string{
		"uv": "[project]\nname = 'f'\nversion = '1'\ndependencies = ['lib']\n[tool.uv.sources]\nlib = {index = 'ours'}\n" +
			"[[tool.uv.index]]\nname = 'ours'\nexplicit = true\nurl = '" + private.url + "'\n",
		"poetry": "[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\nlib = {version = '*', source = 'ours'}\n" +
			"[[tool.poetry.source]]\nname = 'ours'\nurl = '" + private.url + "'\n",
	}
	withTools := stoketest.Setup{Env: []string{"PIP_INDEX_URL=" + public.url}}.Start(t)
	withoutTools := stoketest.Setup{Env: []string{"PIP_INDEX_URL=" + public.url, "PATH=/usr/bin:/bin"}}.Start(t)

	for tool, pyproject := range projects {
		t.Run(tool, func(t *testing.T) {
			dir := stoketest.Dir(t, map[string]string{"pyproject.toml": pyproject, "main.py": "import lib\ndef main(): return lib.ORIGIN"})
			withTools.Deploy(tool, dir)
			withTools.Get("/"+tool).Expect(t, http.StatusOK, "private")
			stoketest.Contains(t, withoutTools.Fail("deploy", dir, "--name=f"), "pip cannot honour that; install "+tool)
		})
	}
	t.Run("a member of a uv workspace has the root's sources", func(t *testing.T) {
		dir := stoketest.Dir(t, map[string]string{
			"pyproject.toml":     strings.Replace(projects["uv"], "['lib']", "[]", 1) + "[tool.uv.workspace]\nmembers = ['*']\n",
			"api/pyproject.toml": "[project]\nname = 'api'\nversion = '1'\ndependencies = ['lib']\n",
			"api/main.py":        "import lib\ndef main(): return lib.ORIGIN",
		}) + "/api"
		withTools.Deploy("member", dir)
		withTools.Get("/member").Expect(t, http.StatusOK, "private")
		stoketest.Contains(t, withoutTools.Fail("deploy", dir, "--name=f"), "install uv")
	})
	stoketest.Equal(t, "the number of requests to the default index", public.requests.Load(), 0)
}

func TestAPythonProjectCanDependOnOneBesideIt(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Pip)
	files := wheelsOf(t, map[string]map[string]string{"lib": {"lib.py": "WORD = 'beside'"}})
	maps.Copy(files, map[string]string{"api/requirements.txt": "-r ../base.txt\n", "base.txt": "../lib-1.0-py3-none-any.whl\n", "api/main.py": "import lib\ndef main(): return lib.WORD"})
	stoke := stoketest.Start(t)
	dir := stoketest.Dir(t, files) + "/api"
	stoke.Deploy("f", dir)
	stoke.Get("/f").Expect(t, http.StatusOK, "beside")

	harness.WriteFile(t, dir, "main.py", "import lib\ndef main(): return lib.WORD.upper()")
	_, stderr, _ := stoke.Try("deploy", dir, "--name=f")
	stoketest.Contains(t, stderr, "the dependencies are unchanged")
	stoke.Get("/f").Expect(t, http.StatusOK, "BESIDE")
}
