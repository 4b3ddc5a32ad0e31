package runtimes

import "embed"

//go:embed python/*.py python/stoke_runtime/*.py
var pythonSources embed.FS

var python = &Runtime{
	Name:           "python",
	Aliases:        []string{"python-fastapi"},
	Sources:        pythonSources,
	Tool:           "python3",
	Locate:         []string{"-c", `import sys; print(sys.executable, sys.base_prefix + "/lib", *sys.path, sep="\n")`},
	Interpreted:    true,
	Forks:          true,
	Markers:        []string{"main.py", "requirements.txt", "pyproject.toml"},
	Extensions:     []string{".py"},
	Manifests:      []string{"requirements.txt", "pyproject.toml"},
	MainFile:       "main.py",
	RequestsPerPod: 8,
	Debugger:       &Debugger{Protocol: AdapterProtocol, Port: 5678},
}
