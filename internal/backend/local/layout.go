package local

import (
	"cmp"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/stokefn/stoke/internal/backend/local/sandbox"
	"github.com/stokefn/stoke/internal/resource/binding"
)

// Directories in the driver's own.
const (
	rootDir      = "root"
	runtimesDir  = "runtimes"
	cacheDir     = "code"
	instancesDir = "instances"
)

// The directories in a process's own.
const (
	tempDir = "tmp"
	codeDir = "userfunc"
	workDir = "packages" // a build's
)

// ownDirs are made before a process starts. Its code's is made when it is loaded.
var ownDirs = []string{binding.SecretsDir, binding.ConfigsDir}

const (
	// longestSocketPath is the limit on a Unix socket's path on macOS. Linux allows four bytes more.
	longestSocketPath = 103
	// socketNameRoom is what programs get for the paths of their sockets below $TMPDIR. Python's multiprocessing takes 32 bytes.
	socketNameRoom = 48
)

// dirForSockets returns the path of a directory below which sockets can have paths of some length. That is
// in the driver's directory, or in /tmp if the driver's path is too long. It does not make the directory.
func (d *Driver) dirForSockets(name string, room int) string {
	dir := filepath.Join(d.dir, name)
	if len(dir)+room > longestSocketPath {
		dir = filepath.Join("/tmp", "stoke-"+rand.Text())
		d.supervisor.Scratch = append(d.supervisor.Scratch, dir)
	}
	return dir
}

// nameDirs chooses the process's directories. Their names are random, since other processes must not learn them.
// The temporary directory is apart from the rest because any process can list the paths of the sockets in it.
func (p *process) nameDirs() {
	p.dir = filepath.Join(p.driver.dir, instancesDir, rand.Text())
	if !p.driver.walls.Namespaces {
		p.temp = filepath.Join(p.driver.temps, rand.Text()[:idLength])
	}
}

// tempInside returns where the process finds its temporary directory.
func (p *process) tempInside() string { return cmp.Or(p.temp, "/"+tempDir) }

// inside returns where a process finds one of the directories in its own: with
// namespaces at the root, as in a pod.
func (d *Driver) inside(own, name string) string {
	if d.walls.Namespaces {
		return "/" + name
	}
	return filepath.Join(own, name)
}

// runtimesInside is where a process finds the built-in runtimes' sources.
func (d *Driver) runtimesInside() string {
	if d.walls.Namespaces {
		return "/stoke"
	}
	return filepath.Join(d.dir, runtimesDir)
}

func (d *Driver) initInside() string { return filepath.Join(d.runtimesInside(), sandbox.InitName) }

// sandboxFor describes the sandbox of a process with a directory of its own, which
// may also read some of the machine's paths.
func (d *Driver) sandboxFor(own string, visible []string) sandbox.Spec {
	spec := sandbox.Spec{
		Layers: d.walls.Layers, Root: filepath.Join(d.dir, rootDir), Code: d.inside(own, codeDir), Init: d.initInside(),
		Temp: d.inside(own, tempDir), TempSize: d.limits.InstanceTemp.Max, Processes: d.limits.InstanceProcesses.Max,
		Visible: []sandbox.Mount{{Source: filepath.Join(d.dir, runtimesDir), Target: d.runtimesInside()}},
	}
	for _, name := range []string{binding.SecretsDir, binding.ConfigsDir} {
		spec.Visible = append(spec.Visible, sandbox.Mount{Source: filepath.Join(own, name), Target: d.inside(own, name)})
	}
	if !spec.Namespaces {
		// Landlock's rules are fixed before the code is known, so they allow the whole
		// cache. It cannot be listed, and the names in it cannot be guessed. The same goes
		// for the directories of instances, whose links would give those names away.
		visible = append(visible, filepath.Join(d.dir, cacheDir), filepath.Join(d.dir, "package.json"))
	}
	for _, path := range visible {
		spec.Visible = append(spec.Visible, sandbox.Mount{Source: path, Target: path})
	}
	// The operator may show all of /etc, with the machine's own file.
	if spec.Namespaces && !slices.ContainsFunc(visible, func(path string) bool { return contains(path, resolverPath) }) {
		d.resolver.refresh()
		spec.Visible = append(spec.Visible, sandbox.Mount{Source: d.resolver.to, Target: resolverPath})
	}
	return spec
}

// unlistable is the mode of a directory that even its owner cannot list.
const unlistable = 0o300

// removeAll removes directories that their owner has been locked out of, too.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // the removal says what this could not help
		}
		return nil
	})
	return os.RemoveAll(dir)
}
