//go:build !cluster

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// pythonAlone starts a server whose Python has only the standard library.
func pythonAlone(t *testing.T) *stoketest.Platform {
	t.Helper()
	t.Parallel()
	stoketest.Need(t, stoketest.Python)
	venv := t.TempDir()
	stoketest.Must(t, exec.Command("python3", "-m", "venv", "--without-pip", venv).Run())
	path := filepath.Join(venv, "bin") + string(os.PathListSeparator) + os.Getenv("PATH")
	return stoketest.Setup{Env: []string{"PATH=" + path, "PYTHONPATH="}}.Start(t).Platform
}

func TestPythonExplainsCodeThatDoesNotLoad(t *testing.T) {
	s := pythonAlone(t)
	runtimeLoads{
		{"a syntax error", runtimeFiles{"f.py": "# note\na = = 1\n"}, "", "f.py:2: SyntaxError: invalid syntax"},
		{"a syntax error after a BOM and CRLF", runtimeFiles{"f.py": "\ufeff# note\r\na = = 1\r\n"}, "", "f.py:2: SyntaxError: invalid syntax"},
		{"a syntax error in an imported file", runtimeFiles{"main.py": "import lib.a", "lib/a.py": "\n\n  a = 1"}, "", " lib/a.py:3: IndentationError: unexpected indent"},
		{"a file in UTF-16", runtimeFiles{"f.py": "\xff\xfe1\x00"}, "", "save it as UTF-8"},
		{"an exception while loading", runtimeFiles{"f.py": "import json\njson.loads('')"}, "", "f.py:2: JSONDecodeError: Expecting value"},
		{"an exit while loading", runtimeFiles{"f.py": "raise SystemExit('no key')"}, "", "f.py:1: SystemExit: no key"},
		{"missing Flask", runtimeFiles{"f.py": "from flask import request"}, "", "f.py:1: ModuleNotFoundError: No module named 'flask'; add"},
		{"a missing import is named as pip knows it", runtimeFiles{"f.py": "import yaml.loader"}, "", `add "pyyaml" to requirements.txt`},
		{"a missing function", runtimeFiles{"f.py": "def handler(): pass"}, "", "f.py has no function main and no app; it has handler"},
		{"a function that wants arguments", runtimeFiles{"f.py": "\ndef main(event, context, extra=1): pass"}, "", "f.py:2: main(event, context) cannot be called"},
		{"a request without FastAPI", runtimeFiles{"f.py": "def main(request): pass"}, "", `FastAPI is not installed; add "fastapi" to requirements.txt`},
		{"no likely module", runtimeFiles{"a.py": "", "b.py": ""}, "", "the package has no main.py, app.py"},
		{"an exception in a library", runtimeFiles{"f.py": "\nimport six", "six.py": "1/0", "six-1.dist-info/RECORD": "six.py,,"}, "", "f.py:2: ZeroDivisionError"},
		{"a missing module", runtimeFiles{"./main.py": ""}, "absent.run", "the package has no absent.py"},
	}.fail(t, s)
	t.Run("a missing part of a package is not for pip", func(t *testing.T) {
		said := s.Fail(runtimeFiles{"main.py": "import lib.absent", "lib/a.py": ""}.deploy(t, "part")...)
		if stoketest.Contains(t, said, "'lib.absent'"); strings.Contains(said, "requirements.txt") {
			t.Errorf("got %q", said)
		}
	})
}

func TestPythonAnswersWithoutFlask(t *testing.T) {
	s := pythonAlone(t)
	s.Create("alone.py", "import importlib.util as u\ndef main(): return str(u.find_spec('flask'))")
	s.Get("/alone").Expect(t, 200, "None")
	// A plain function is told nothing of the request, so this one looks up the stack.
	s.Create("out.py", pythonForms+`
import inspect
def environ(): return next(f.frame.f_locals['environ'] for f in inspect.stack(0) if 'environ' in f.frame.f_locals)
def path(): return environ()['PATH_INFO']
def header(name): return environ()['HTTP_' + name]
`)
	pythonCheckForms(t, runtimeProbe{s, "out"})
}
