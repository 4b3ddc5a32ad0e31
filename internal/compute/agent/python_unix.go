//go:build unix

package agent

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

func init() { recipes["python"] = buildPython }

// pythonManifests are the files that determine what is installed for a Python project.
var pythonManifests = []string{
	"requirements.txt", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "Pipfile.lock",
	"pylock.toml", "uv.lock", "uv.toml", "poetry.lock", "poetry.toml", "pdm.lock",
}

// A pythonInstaller says how to install a project's dependencies in the active virtual environment.
type pythonInstaller struct {
	// command is nil if there is nothing to install.
	command []string
	// installsOwnCode is set if the command also installs the project itself.
	installsOwnCode bool
}

// buildPython installs a Python project's dependencies in a virtual environment, and compiles all modules to bytecode.
func buildPython(b *build) error {
	b.setDefaultVariable("PIP_DISABLE_PIP_VERSION_CHECK", "1")
	b.setDefaultVariable("PIP_ROOT_USER_ACTION", "ignore")
	err := b.withKeptHome(func() error {
		installer, err := b.choosePythonInstaller()
		if err != nil || installer.command == nil {
			return err
		}
		return b.installPython(installer)
	})
	if err != nil {
		return err
	}
	b.compileBytecode("-x", `/\`+codebase.StokeDir+"/", b.topDir)
	return nil
}

func (b *build) installPython(installer pythonInstaller) error {
	localPaths, err := codebase.PythonLocalPaths(b.workDir)
	if err != nil {
		return err
	}
	venv := &virtualEnvironment{build: b, dir: filepath.Join(b.topDir, codebase.PythonDir)}
	step := install{
		command: withoutBuildDir(installer.command, b.rootDir),
		outputs: []string{venv.dir},
		run:     func() error { return venv.install(installer.command) },
	}
	installsLocalCode := installer.installsOwnCode
	for _, path := range append(localPaths, b.workDir) {
		isProject := codebase.IsFile(path, "pyproject.toml") || codebase.IsFile(path, "setup.py")
		if !isProject && path != b.workDir {
			step.inputs = append(step.inputs, path) // This is a wheel, a directory of wheels or a requirements file.
			continue
		}
		installsLocalCode = installsLocalCode || slices.Contains(localPaths, path)
		for _, name := range pythonManifests {
			step.inputs = append(step.inputs, filepath.Join(path, name))
		}
	}

	isReused, err := b.installOrReuse(step)
	if err == nil && isReused && installsLocalCode {
		// The code may have changed. The installer finds every other package in place.
		err = venv.install(installer.command)
	}
	if err != nil {
		return err
	}
	if !b.Target.IsBuiltIn {
		return venv.moveBesideCode()
	}
	return venv.linkPrograms()
}

// withoutBuildDir removes the build's own directory, which differs for every build, from a command line.
func withoutBuildDir(args []string, buildDir string) []string {
	return strings.Split(strings.ReplaceAll(strings.Join(args, "\n"), buildDir, ""), "\n")
}

// compileBytecode runs compileall. A running function cannot cache bytecode in its read-only directory,
// so a module that is not compiled now is compiled at every cold start.
// Errors are ignored. A broken file may never be imported, and if it is, the import reports the error.
func (b *build) compileBytecode(args ...string) {
	_ = b.execute("python3", io.Discard, append([]string{"python3", "-m", "compileall", "-qq", "-f", "--invalidation-mode", "unchecked-hash"}, args...))
}

// isolatePip returns a directory that holds only the server's pip. With that on PYTHONPATH, a virtual environment's
// interpreter can run pip, and pip sees none of the server's other packages.
func (b *build) isolatePip() (string, error) {
	dir := b.path("pip")
	if codebase.IsDir(dir, "pip") {
		return dir, nil
	}
	location, err := b.captureOutput("python3", "-c", "import importlib.util as u; s = u.find_spec('pip'); print(s.origin if s else '')")
	if location = strings.TrimSpace(location); err == nil && location == "" {
		err = errors.New("the server's Python has no pip; install it, as with 'apt install python3-pip'")
	}
	if err != nil {
		return "", err
	}
	return dir, errors.Join(os.Mkdir(dir, 0o755), os.Symlink(filepath.Dir(location), filepath.Join(dir, "pip")))
}
