package runtimes

import (
	"embed"
	"slices"
)

//go:embed python/*.py python/stoke/*.py python/stoke_runtime/*.py
var pythonSources embed.FS

var python = &Runtime{
	Name:             "python",
	Aliases:          []string{"python-fastapi"},
	Sources:          pythonSources,
	Tool:             "python3",
	Locate:           []string{"-c", `import sys; print(sys.executable, sys.base_prefix + "/lib", *sys.path, sep="\n")`},
	InterpreterNames: []string{"python3", "python3.9", "python3.[1-9][0-9]"},
	ManagedInterpreters: slices.Concat(
		supportedPythons("$PYENV_ROOT/versions/"),
		supportedPythons("$HOME/.pyenv/versions/"),
		supportedPythons("$HOME/.local/share/uv/python/cpython-"),
		supportedPythons("$HOME/.asdf/installs/python/"),
		supportedPythons("$HOME/.local/share/mise/installs/python/"),
	),
	PackageManagers: []string{"uv", "poetry", "pipenv", "pdm"},
	Interpreted:     true,
	Forks:           true,
	Markers:         []string{"main.py", "requirements.txt", "pyproject.toml", "Pipfile"},
	Extensions:      []string{".py"},
	Manifests:       []string{"requirements.txt", "pyproject.toml", "pipfile", "setup.py"},
	MainFile:        "main.py",
	RequestsPerPod:  8,
	Debugger:        &Debugger{Protocol: AdapterProtocol, Port: 5678},
}

// supportedPythons returns patterns for Python 3.9 and later, in directories whose paths are a prefix followed by the version.
func supportedPythons(prefix string) []string {
	return []string{prefix + "3.9.*/bin/python3", prefix + "3.[1-9][0-9].*/bin/python3"}
}
