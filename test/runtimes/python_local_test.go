//go:build !cluster

package runtimes

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// startWithoutFlask starts a server whose Python has only the standard library.
func startWithoutFlask(t *testing.T) *stoketest.Platform {
	t.Helper()
	t.Parallel()
	stoketest.Need(t, stoketest.Python)
	venv := t.TempDir()
	stoketest.Must(t, exec.Command("python3", "-m", "venv", "--without-pip", venv).Run())
	path := filepath.Join(venv, "bin") + string(os.PathListSeparator) + os.Getenv("PATH")
	return stoketest.Setup{Env: []string{"PATH=" + path, "PYTHONPATH="}}.Start(t).Platform
}

func TestPythonExplainsCodeThatDoesNotLoad(t *testing.T) {
	stoke := startWithoutFlask(t)
	loadCases{
		{"a syntax error", sourceFiles{"f.py": "# note\na = = 1\n"}, "", "f.py:2: SyntaxError: invalid syntax"},
		{"a syntax error after a BOM and CRLF", sourceFiles{"f.py": "\ufeff# note\r\na = = 1\r\n"}, "", "f.py:2: SyntaxError: invalid syntax"},
		{"a syntax error in an imported file", sourceFiles{"main.py": "import lib.a", "lib/a.py": "\n\n  a = 1"}, "", " lib/a.py:3: IndentationError: unexpected indent"},
		{"a file in UTF-16", sourceFiles{"f.py": "\xff\xfe1\x00"}, "", "save it as UTF-8"},
		{"an exception while loading", sourceFiles{"f.py": "import json\njson.loads('')"}, "", "f.py:2: JSONDecodeError: Expecting value"},
		{"an exit while loading", sourceFiles{"f.py": "raise SystemExit('no key')"}, "", "f.py:1: SystemExit: no key"},
		{"missing Flask", sourceFiles{"f.py": "from flask import request"}, "", "f.py:1: ModuleNotFoundError: No module named 'flask'; add"},
		{"a missing import is named as pip knows it", sourceFiles{"f.py": "import yaml.loader"}, "", `add "pyyaml" to requirements.txt`},
		{"a missing function", sourceFiles{"f.py": "def handler(): pass"}, "", "f.py has no function main and no app; it has handler"},
		{"a function that requires arguments", sourceFiles{"f.py": "\ndef main(a, b, extra=1): pass"}, "", "f.py:2: main(a, b) cannot be called"},
		{"a request without FastAPI", sourceFiles{"f.py": "def main(request): pass"}, "", `FastAPI is not installed; add "fastapi" to requirements.txt`},
		{"no likely module", sourceFiles{"a.py": "", "b.py": ""}, "", "cannot tell which of these to run: a.py, b.py"},
		{"an exception in a library", sourceFiles{"f.py": "\nimport six", "six.py": "1/0", "six-1.dist-info/RECORD": "six.py,,"}, "", "f.py:2: ZeroDivisionError"},
		{"a missing module", sourceFiles{"./main.py": ""}, "absent.run", "the package has no absent.py"},
	}.checkLoadErrors(t, stoke)
	t.Run("a missing submodule gets no advice about pip", func(t *testing.T) {
		stderr := stoke.Fail(sourceFiles{"main.py": "import lib.absent", "lib/a.py": ""}.deployArgs(t, "part")...)
		stoketest.Contains(t, stderr, "'lib.absent'")
		if strings.Contains(stderr, "requirements.txt") {
			t.Errorf("got %q", stderr)
		}
	})
}

func TestPythonWritesResponsesWithoutFlask(t *testing.T) {
	stoke := startWithoutFlask(t)
	stoke.Create("alone.py", "import importlib.util as u\ndef main(): return str(u.find_spec('flask'))")
	stoke.Get("/alone").Expect(t, 200, "None")
	// Without Flask a function has no access to the request, so this function finds the WSGI environ in a caller's stack frame.
	stoke.Create("out.py", pythonReturnValues+`
import inspect
def environ(): return next(f.frame.f_locals['environ'] for f in inspect.stack(0) if 'environ' in f.frame.f_locals)
def path(): return environ()['PATH_INFO']
def header(name): return environ()['HTTP_' + name]
`)
	checkPythonReturnValues(t, functionChecker{stoke, "out"})
}
