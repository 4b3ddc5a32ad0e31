// Package sandbox puts walls around a process: namespaces, Landlock and seccomp,
// with no capabilities.
//
// Go cannot run code between fork and exec, so the server runs itself again. That
// process builds the sandbox on one thread, and then runs the runtime from that thread.
// The sandbox is the same for every function, which lets it be built while the pool fills.
package sandbox

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/stokefn/stoke/internal/backend/local/supervisor"
)

const (
	// name is the argv[0] by which the process knows what to do, and variable holds its [Spec].
	name     = "stoke-sandbox"
	variable = "STOKE_SANDBOX"
	// disguise begins each of the runtime's variables until the walls are up, so
	// that none, such as LD_PRELOAD, acts on the process that builds them.
	disguise = "+"
)

// InitName is the name of the init program.
const InitName = "stoke-init"

// Layers are the mechanisms in use.
type Layers struct {
	// Namespaces give the process a file tree, process ids and IPC of its own.
	// Without them it shares the server's, and its user too.
	Namespaces bool
	// Landlock is the kernel's version of it, or 0.
	Landlock int
	Seccomp  bool
	// Firewall has seccomp pass the calls that name socket addresses to the server, for package firewall.
	Firewall bool
}

// A Mount is a file or directory that the process can reach. With namespaces it is at Target,
// and a link that stays in its place stays a link.
type Mount struct{ Source, Target string }

// Follow returns the absolute path that a link names, if path is one.
func Follow(path string) (next string, isLink bool) {
	next, err := os.Readlink(path)
	if err == nil && !filepath.IsAbs(next) {
		dir, _ := filepath.EvalSymlinks(filepath.Dir(path)) // it exists, since the link does
		next = filepath.Join(dir, next)
	}
	return filepath.Clean(next), err == nil
}

// A Spec is one sandbox.
type Spec struct {
	Layers
	Hostname string
	Visible  []Mount
	// The process can write in Writable and in Temp, which with namespaces is
	// made in memory, to hold TempSize.
	Writable []Mount
	Temp     string
	TempSize int64
	// With namespaces, the tree is built on the empty directory Root, and has an
	// empty directory Code for [supervisor.Process.Attach].
	Root, Code string
	// Init is where, in that tree, [InstallInit] has put the init program.
	Init string
	// Cgroups are the files by which the process joins its groups.
	Cgroups []string
	// Processes bounds processes and threads, with namespaces.
	Processes int64

	// Sandboxes that share files have the same User, which is not 0. It picks the id that a root server gives them.
	User int

	// ForkServer leaves the process in its tree with its capabilities, and in the supervisor's
	// pid namespace. It must run nothing of a user's, and put each child in the walls of [Spec.Copy].
	ForkServer bool

	// Wrap sets these.
	Dir        string
	Privileged bool
	ReportFD   int
}

// Wrap returns a command that runs another in the sandbox. One with no Path only
// builds it, says so on its stdout, and waits to be killed.
// Except for a fork server, the command's last file must be the sandbox's end of a [Reporter].
func (s Spec) Wrap(cmd supervisor.Command) supervisor.Command {
	s.Dir, s.Privileged, s.ReportFD = cmd.Dir, supervisor.Privileged(), len(cmd.Files)
	setting, _ := json.Marshal(s) // it has only strings and numbers
	env := []string{variable + "=" + string(setting), "GOMAXPROCS=1"}
	for _, v := range cmd.Env {
		env = append(env, disguise+v)
	}
	return supervisor.Command{
		Path: "/proc/self/exe", Args: slices.Concat([]string{name, cmd.Path}, cmd.Args), Env: env,
		Dir: "/", Files: cmd.Files, SharePIDs: s.ForkServer,
	}
}

// Walls are what a copy of a fork server does to itself to have those of a [Spec].
// The Python runtime's walls.py reads them.
type Walls struct {
	// IDMaps and Files are paths and their contents, in order.
	IDMaps, Files    [][2]string
	Mounts, Remounts []filesystem
	Hostname, Dir    string
	Limits           map[int]int64
	UID, GID         int
	Landlock         *ruleset
	// Filter is seccomp's, and Firewall is installed before it.
	Filter    []byte
	Firewall  *firewallFilter
	Variables map[string]string
}

// A firewallFilter is the seccomp filter that passes calls to the server, and the system call that installs it.
type firewallFilter struct {
	Program           []byte
	SystemCall, Flags uintptr
}

// A Report is what a sandbox tells the server once it is built.
type Report struct {
	// PID is the id of the program that the sandbox runs. With namespaces, that is a child of the process that was started.
	PID int
	// Calls is the listener of the firewall's filter, or nil.
	Calls *os.File
}

type filesystem struct {
	Type, Target, Options string
	Flags                 uintptr
}

type ruleset struct {
	Handled, HandledNetwork, Scoped uint64
	Rules                           []rule
}

type rule struct {
	Path   string
	Access uint64
}
