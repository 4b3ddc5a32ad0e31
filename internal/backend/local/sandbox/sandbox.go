// Package sandbox isolates a process with Linux namespaces, Landlock and seccomp, and drops its capabilities.
//
// Go cannot run code between fork and exec, so the server's own program is started again as a setup process.
// The setup process builds the sandbox on one thread, and then runs the runtime from that thread.
// The sandbox is the same for every function, so it can be built while the pool fills.
package sandbox

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/stokefn/stoke/internal/backend/local/supervisor"
)

const (
	// setupProcessName is the argv[0] that makes the server's program build a sandbox instead of running main.
	setupProcessName = "stoke-sandbox"
	// specVariable is the environment variable that passes a [Spec] to the setup process, as JSON.
	specVariable = "STOKE_SANDBOX"
	// variablePrefix is put before each of the runtime's environment variables until the sandbox is built.
	// It keeps variables such as LD_PRELOAD from acting on the setup process, which is not yet confined.
	variablePrefix = "+"
)

// InitName is the file name of the init program, which is process 1 of each sandbox that has namespaces.
const InitName = "stoke-init"

// Layers lists the isolation mechanisms that a sandbox uses.
type Layers struct {
	// Namespaces is set if the process gets a private file tree, process ids and IPC.
	// Without namespaces, the process shares all three with the server, and runs as the server's user.
	Namespaces bool
	// Landlock is the kernel's Landlock ABI version, or 0 if Landlock is unavailable.
	Landlock int
	// Seccomp is set if a seccomp filter refuses dangerous system calls.
	Seccomp bool
	// Firewall is set if seccomp passes system calls that name a socket address to the server.
	// Package firewall answers those calls.
	Firewall bool
}

// A Mount is a file or directory of the machine that the sandboxed process can reach.
// With namespaces, Source appears at Target. If Source is a visible symbolic link and equals Target,
// the sandbox gets the same link instead of a mount.
type Mount struct{ Source, Target string }

// FollowLink follows one symbolic link, and returns its target as an absolute path.
// isLink is false if path is not a symbolic link.
func FollowLink(path string) (target string, isLink bool) {
	target, err := os.Readlink(path)
	if err == nil && !filepath.IsAbs(target) {
		dir, _ := filepath.EvalSymlinks(filepath.Dir(path)) // The directory exists, because the link in it does.
		target = filepath.Join(dir, target)
	}
	return filepath.Clean(target), err == nil
}

// A Spec describes one sandbox.
type Spec struct {
	Layers
	Hostname string
	// Visible lists the paths that the process can read.
	Visible []Mount
	// Writable lists the paths that the process can write, apart from Temp.
	Writable []Mount
	// Temp is the process's temporary directory. With namespaces, it is a tmpfs of TempSize bytes.
	Temp     string
	TempSize int64
	// Root is an empty directory of the machine. With namespaces, the sandbox's file tree is mounted on it.
	Root string
	// Code is an empty directory in the sandbox's file tree, where [supervisor.Process.Attach] later mounts the code.
	Code string
	// Init is the path, in the sandbox's file tree, of the init program that [InstallInit] wrote.
	Init string
	// Cgroups lists the files that the process writes to in order to join its cgroups.
	Cgroups []string
	// Processes is the maximum number of processes and threads. It applies only with namespaces.
	Processes int64

	// User selects the user id that a root server gives the sandbox. If User is 0, the id is random.
	// Sandboxes that share files must have the same nonzero User.
	User int

	// ForkServer is set for the sandbox of a fork server. The process gets its file tree, but keeps its
	// capabilities and stays in the supervisor's pid namespace. It must therefore never run a user's code,
	// and each child that it forks must apply a [ForkPlan].
	ForkServer bool

	// [Spec.Wrap] sets the remaining fields.

	// Dir is the working directory of the sandboxed program.
	Dir string
	// Privileged is the result of [supervisor.Privileged] in the server.
	Privileged bool
	// ReportFD is the descriptor of the sandbox's end of a [Reporter].
	ReportFD int
}

// Wrap returns a command that builds the sandbox and runs cmd in it.
//
// If cmd has no Path, the result is a trial: it builds the sandbox, prints "built" and waits to be killed.
// The last of cmd's files must be the sandbox's end of a [Reporter], unless the sandbox is for a fork server.
func (s Spec) Wrap(cmd supervisor.Command) supervisor.Command {
	s.Dir = cmd.Dir
	s.Privileged = supervisor.Privileged()
	s.ReportFD = len(cmd.Files)
	encoded, _ := json.Marshal(s) // Encoding plain strings, numbers and booleans cannot fail.

	env := []string{specVariable + "=" + string(encoded), "GOMAXPROCS=1"}
	for _, variable := range cmd.Env {
		env = append(env, variablePrefix+variable)
	}
	return supervisor.Command{
		Path:      "/proc/self/exe",
		Args:      slices.Concat([]string{setupProcessName, cmd.Path}, cmd.Args),
		Env:       env,
		Dir:       "/",
		Files:     cmd.Files,
		SharePIDs: s.ForkServer,
	}
}

// A Report is what a sandbox sends to the server once it is built.
type Report struct {
	// PID is the process id of the sandboxed program.
	// With namespaces, that program is a child of the process that the supervisor started.
	PID int
	// FirewallListener is the seccomp listener on which the server receives the sandbox's socket calls.
	// It is nil if the sandbox has no firewall.
	FirewallListener *os.File
}
