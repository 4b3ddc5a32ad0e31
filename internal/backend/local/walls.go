package local

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/cgroup"
	"github.com/stokefn/stoke/internal/backend/local/sandbox"
	"github.com/stokefn/stoke/internal/backend/local/supervisor"
)

// The modes of the sandbox.
const (
	SandboxAuto   = "auto"
	SandboxStrict = "strict"
	SandboxOff    = "off"
)

// walls are what this machine lets a driver put around its runtimes.
type walls struct {
	sandbox.Layers
	on      bool
	cgroups cgroup.Group
	// report has a line for each layer, and lacking names those that are not whole.
	report  []v1.Check
	lacking []string
}

// raiseWalls finds out which layers work, and leaves the driver a supervisor for them.
func (d *Driver) raiseWalls() error {
	w, mode := &d.walls, d.opts.Sandbox
	switch {
	case mode != SandboxAuto && mode != SandboxStrict && mode != SandboxOff:
		return fmt.Errorf("--sandbox: %q is none of %s, %s and %s", mode, SandboxAuto, SandboxStrict, SandboxOff)
	case mode == SandboxOff:
		w.lack("sandbox", "off, by --sandbox: functions run as the server's user, with no limits")
	case runtime.GOOS != "linux":
		w.lack("sandbox", "off, since it needs Linux: functions run as the server's user, with no limits")
	default:
		if err := d.probe(); err != nil {
			return err
		}
	}
	if mode == SandboxStrict && len(w.lacking) > 0 {
		return fmt.Errorf("--sandbox=strict, and a layer is missing (docs/security.md says how to allow each):\n%s", strings.Join(w.lacking, "\n"))
	}
	return nil
}

func (d *Driver) probe() error {
	w := &d.walls
	if err := sandbox.InstallInit(filepath.Join(d.dir, runtimesDir, sandbox.InitName)); err != nil {
		return err
	}
	var noCgroups error
	w.on, w.Layers = true, sandbox.Offered()
	w.cgroups, noCgroups = cgroup.Open(fmt.Sprintf("stoke-%.6x", sha256.Sum256([]byte(d.dir))))
	d.supervisor.Scratch = append(d.supervisor.Scratch, w.cgroups.Dirs()...)

	var noNamespaces, noFirewall error
	if d.trySandbox() != nil { // then find out which layer is refused
		w.Firewall = false
		if noNamespaces = d.trySandbox(); noNamespaces != nil {
			w.Namespaces = false
			if err := d.trySandbox(); err != nil {
				return fmt.Errorf("cannot build a sandbox: %w; --sandbox=off runs functions without one", err)
			}
		}
		w.Firewall = w.Seccomp
		noFirewall = d.trySandbox()
		w.Firewall = w.Seccomp && noFirewall == nil
	}
	d.supervisor.Namespaces = w.Namespaces
	w.describe(noNamespaces, noFirewall, noCgroups)
	return nil
}

// trySandbox builds one, and attaches a directory to it.
func (d *Driver) trySandbox() error {
	trial := &supervisor.Supervisor{Settings: supervisor.Settings{Namespaces: d.walls.Namespaces, Privileged: d.supervisor.Privileged}}
	defer trial.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	spec, p := d.sandboxFor(d.dir, nil), &process{driver: d}
	l := &launch{Command: supervisor.Command{Dir: "/", Files: []*os.File{w, w}}}
	err = p.startChild(context.Background(), l, p.note, func(l *launch) (*supervisor.Process, error) { return trial.Start(spec.Wrap(l.Command)) })
	if err = errors.Join(err, w.Close()); err != nil {
		return err
	}
	child := p.child
	defer p.firewall.Close()
	defer child.Signal(syscall.SIGKILL)
	output := bufio.NewReader(r)
	if first, _ := output.ReadString('\n'); first != "built\n" {
		_, _ = io.Copy(io.Discard, output)
		<-child.Done
		_, why, _ := strings.Cut(strings.ReplaceAll(strings.TrimSpace(first), spec.Root, ""), ": ")
		return errors.New(cmp.Or(why, "it "+child.Ending))
	}
	if !spec.Namespaces {
		return nil
	}
	return child.Attach(filepath.Join(d.dir, runtimesDir), spec.Code)
}

func (w *walls) have(layer, format string, args ...any) {
	w.report = append(w.report, v1.Check{Name: layer, Healthy: true, Message: fmt.Sprintf(format, args...)})
}

func (w *walls) lack(layer, format string, args ...any) {
	w.have(layer, format, args...)
	last := &w.report[len(w.report)-1]
	last.Degraded, w.lacking = true, append(w.lacking, layer+": "+last.Message)
}

func (w *walls) describe(noNamespaces, noFirewall, noCgroups error) {
	switch {
	case w.Namespaces && supervisor.Privileged():
		w.have("namespaces", "mount, pid, IPC and UTS, with an unprivileged user")
	case w.Namespaces:
		w.have("namespaces", "user, mount, pid, IPC and UTS")
	case w.confine():
		w.lack("namespaces", "refused (%v); Landlock and seccomp keep functions apart, and $STOKE_USERFUNC, $STOKE_SECRETS and $STOKE_CONFIGS stand for Fission's paths", noNamespaces)
	default:
		w.lack("namespaces", "refused (%v); without Landlock and seccomp too, functions can reach the server's files", noNamespaces)
	}

	if w.Landlock > 0 {
		w.have("landlock", "version %d", w.Landlock)
	} else {
		w.lack("landlock", "the kernel has none, or it is turned off")
	}

	if w.Seccomp {
		w.have("seccomp", "filtering system calls")
	} else {
		w.lack("seccomp", "the kernel has none, or this architecture has no filter")
	}

	if w.Firewall {
		w.have("firewall", "connections to this machine and its link are checked")
	} else {
		w.lack("firewall", "refused (%v); functions can reach every service on this machine", cmp.Or(noFirewall, errors.New("it needs seccomp")))
	}

	processes := "processes are counted up to ten times a second"
	if w.Namespaces {
		processes = "RLIMIT_NPROC applies"
	}
	fallbacks := map[string]string{cgroup.Memory: "memory is measured up to ten times a second", cgroup.CPU: "a limit lowers the priority", cgroup.Processes: processes}
	for _, controller := range cgroup.Controllers {
		if version := w.cgroups.Version(controller); version > 0 {
			w.have(controller+" cgroup", "version %d", version)
		} else {
			w.lack(controller+" cgroup", "unavailable (%v); %s instead", noCgroups, fallbacks[controller])
		}
	}
}

// confine reports whether the walls keep a function from the server's files and sockets.
func (w *walls) confine() bool { return w.Seccomp && (w.Namespaces || w.Landlock > 0) }

// Confines reports whether functions are kept from the server and from each other.
func (d *Driver) Confines() bool { return d.walls.confine() }

// Checks says which layers of the sandbox are in use.
func (d *Driver) Checks() []v1.Check { return slices.Concat(d.walls.report, d.forks.checks()) }
