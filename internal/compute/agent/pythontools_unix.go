//go:build unix

package agent

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/textfile"
)

// This file chooses the program that installs a Python project's dependencies. The project's own tool is preferred.

// A pythonTool is a project manager that a Python project may be written for.
type pythonTool struct {
	name string
	// isUsed reports whether the project is written for the tool.
	isUsed func(*pythonProject) bool
	// installer returns the tool's command, and sets the variables that it needs.
	installer func(*pythonProject) pythonInstaller
}

var pythonTools = []pythonTool{
	{
		name: "uv",
		isUsed: func(p *pythonProject) bool {
			return p.hasFile("uv.lock") || p.hasFile("uv.toml") || len(p.pyproject.Tool.UV) > 0 || p.isUVMember
		},
		installer: uvInstaller,
	},
	{
		name: "poetry",
		isUsed: func(p *pythonProject) bool {
			poetry := &p.pyproject.Tool.Poetry
			return p.hasFile("poetry.lock") || len(poetry.Dependencies)+len(poetry.Source) > 0
		},
		installer: poetryInstaller,
	},
	{
		name:   "pdm",
		isUsed: func(p *pythonProject) bool { return p.hasFile("pdm.lock") || len(p.pyproject.Tool.PDM.Source) > 0 },
		installer: func(*pythonProject) pythonInstaller {
			return pythonInstaller{command: strings.Fields("pdm install --prod --frozen-lockfile"), installsOwnCode: true}
		},
	},
	{
		name:      "pipenv",
		isUsed:    func(p *pythonProject) bool { return p.hasFile("Pipfile") },
		installer: pipenvInstaller,
	},
}

func uvInstaller(p *pythonProject) pythonInstaller {
	p.setDefaultVariable("UV_PYTHON_DOWNLOADS", "never")
	p.setDefaultVariable("UV_LINK_MODE", "copy")
	// uv reads none of pip's settings.
	for pipName, uvName := range map[string]string{"PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_EXTRA_INDEX_URL": "UV_INDEX", "PIP_CERT": "SSL_CERT_FILE"} {
		if value := p.env[pipName]; value != "" {
			p.setDefaultVariable(uvName, value)
		}
	}
	// uv keeps the locked versions. With --frozen, it would also leave out any dependency that the lock file lacks.
	command := strings.Fields("uv sync --no-dev")
	if links := strings.Fields(p.env["PIP_FIND_LINKS"]); len(links) > 0 {
		p.setDefaultVariable("UV_FIND_LINKS", strings.Join(links, ","))
	}
	if hasNoIndex, _ := strconv.ParseBool(p.env["PIP_NO_INDEX"]); hasNoIndex {
		command = append(command, "--no-index")
	}
	hasLocalSources := len(p.pyproject.UVSources()) > 0 || p.isUVMember
	return pythonInstaller{command: command, installsOwnCode: p.pyproject.BuildSystem != nil || hasLocalSources}
}

func poetryInstaller(p *pythonProject) pythonInstaller {
	p.setDefaultVariable("POETRY_KEYRING_ENABLED", "false")
	command := strings.Fields("poetry install --no-interaction --only=main")
	// Poetry fails if it is to install a project that is not a package. The runtime finds the project's modules without that.
	if !p.hasScripts() {
		command = append(command, "--no-root")
	}
	return pythonInstaller{command: command, installsOwnCode: p.hasScripts()}
}

func pipenvInstaller(p *pythonProject) pythonInstaller {
	p.setDefaultVariable("PIPENV_VERBOSITY", "-1")
	p.setDefaultVariable("PIPENV_NOSPIN", "1")
	if p.hasFile("Pipfile.lock") {
		return pythonInstaller{command: strings.Fields("pipenv install --deploy")}
	}
	return pythonInstaller{command: strings.Fields("pipenv install")}
}

// A pythonProject is a build, with the files in which its project declares dependencies.
type pythonProject struct {
	*build
	pyproject codebase.Pyproject
	pipfile   codebase.Pipfile
	// isUVMember is set if the project is a member of a uv workspace above it.
	isUVMember bool
}

func (p *pythonProject) hasScripts() bool {
	return p.pyproject.BuildSystem != nil && len(p.pyproject.Project.Scripts)+len(p.pyproject.Tool.Poetry.Scripts) > 0
}

// choosePythonInstaller prefers requirements.txt, then the project's own tool, and then pip with the project's files translated.
// It returns an error if the project names a source of packages that the chosen installer would ignore.
func (b *build) choosePythonInstaller() (pythonInstaller, error) {
	p := &pythonProject{build: b, isUVMember: codebase.FindUVWorkspace(b.workDir) != nil}
	if err := errors.Join(codebase.ReadTOML(b.workDir, "pyproject.toml", &p.pyproject), codebase.ReadTOML(b.workDir, "Pipfile", &p.pipfile)); err != nil {
		return pythonInstaller{}, err
	}
	translation, err := p.translate()
	if err != nil {
		return pythonInstaller{}, err
	}
	requirements, _ := textfile.Read(filepath.Join(p.workDir, "requirements.txt")) // pip reports a file that cannot be read.
	if p.hasFile("requirements.txt") && translation.isHonouredBy(string(requirements)) {
		return pipInstaller("-r", "requirements.txt"), nil
	}

	toolName := "the project's tool"
	for _, tool := range pythonTools {
		if !tool.isUsed(p) {
			continue
		}
		toolName = tool.name
		// The other tools would bypass an index that the operator has given pip, so they are used then only if pip cannot be.
		isPreferred := !p.hasPipIndex() || translation.unsupported != ""
		if isPreferred && p.canRun(tool.name) {
			return tool.installer(p), nil
		}
		break
	}
	if translation.unsupported != "" {
		const format = "%s, and pip cannot honour that; install %s on the server, or export a requirements.txt that names where each package comes from"
		return pythonInstaller{}, fmt.Errorf(format, translation.unsupported, toolName)
	}
	return translation.pipInstaller(b)
}

func (p *pythonProject) hasPipIndex() bool {
	return slices.ContainsFunc([]string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_CONFIG_FILE"}, func(name string) bool { return p.env[name] != "" })
}

// canRun reports whether a tool is installed and works. A version manager's shim is on PATH even if the tool is not installed.
func (p *pythonProject) canRun(name string) bool {
	if !p.isInstalled(name) {
		return false
	}
	log := p.log
	defer func() { p.log = log }()
	p.log = io.Discard
	return p.execute(name, io.Discard, []string{name, "--version"}) == nil
}

func pipInstaller(args ...string) pythonInstaller {
	return pythonInstaller{command: append(strings.Fields("pip install --no-input --no-compile"), args...)}
}
