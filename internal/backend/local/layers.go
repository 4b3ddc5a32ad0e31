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
	"github.com/stokefn/stoke/internal/backend/local/sandbox/initprogram"
	"github.com/stokefn/stoke/internal/backend/local/supervisor"
)

// These are the values of the server's --sandbox flag.
const (
	// SandboxAuto uses every sandbox layer that the machine allows.
	SandboxAuto = "auto"
	// SandboxStrict refuses to start the server unless every sandbox layer is available.
	SandboxStrict = "strict"
	// SandboxOff runs functions without a sandbox.
	SandboxOff = "off"
)

// CheckSandboxMode returns an error unless mode is one of the modes above.
func CheckSandboxMode(mode string) error {
	if mode != SandboxAuto && mode != SandboxStrict && mode != SandboxOff {
		return fmt.Errorf("--sandbox: %q is none of %s, %s and %s", mode, SandboxAuto, SandboxStrict, SandboxOff)
	}
	return nil
}

// sandboxLayers records which layers of the sandbox work on this machine.
type sandboxLayers struct {
	sandbox.Layers
	// isEnabled is set if processes run in sandboxes at all.
	isEnabled bool
	// cgroups is the parent of every process's cgroup. It has only the controllers that are available.
	cgroups cgroup.Group
	// checks has a health check for each layer.
	checks []v1.Check
	// missing has a line for each unavailable layer, with the layer's name and the reason.
	missing []string
}

// layerErrors holds the reasons why layers are unavailable. A field is nil if its layer works.
type layerErrors struct{ namespaces, firewall, cgroups error }

// chooseLayers decides which sandbox layers the driver uses, from the sandbox mode and from what the machine allows.
// It configures the driver's supervisor to match.
func (d *Driver) chooseLayers() error {
	mode := d.opts.Sandbox
	if err := CheckSandboxMode(mode); err != nil {
		return err
	}
	switch {
	case mode == SandboxOff:
		d.layers.recordMissing("sandbox", "off, by --sandbox: functions run as the server's user, with no limits")
	case runtime.GOOS != "linux":
		d.layers.recordMissing("sandbox", "off, since it needs Linux: functions run as the server's user, with no limits")
	default:
		if err := d.probeLayers(); err != nil {
			return err
		}
	}
	if mode == SandboxStrict && len(d.layers.missing) > 0 {
		missing := strings.Join(d.layers.missing, "\n")
		return fmt.Errorf("--sandbox=strict, and a layer is missing (docs/security.md says how to allow each):\n%s", missing)
	}
	return nil
}

// probeLayers turns sandboxing on. It builds trial sandboxes to find out which protections,
// such as namespaces and the firewall, work on this machine.
func (d *Driver) probeLayers() error {
	if err := initprogram.Install(filepath.Join(d.dir, runtimesDir, sandbox.InitName)); err != nil {
		return err
	}
	d.layers.isEnabled = true
	d.layers.Layers = sandbox.SupportedLayers()

	var reasons layerErrors
	cgroupName := fmt.Sprintf("stoke-%.6x", sha256.Sum256([]byte(d.dir)))
	d.layers.cgroups, reasons.cgroups = cgroup.Open(cgroupName)
	d.supervisor.Scratch = append(d.supervisor.Scratch, d.layers.cgroups.Dirs()...)

	if trialErr := d.buildTrialSandbox(); trialErr != nil {
		if err := d.disableRefusedLayers(&reasons); err != nil {
			return err
		}
	}
	d.supervisor.Namespaces = d.layers.Namespaces
	d.layers.recordChecks(reasons)
	return nil
}

// disableRefusedLayers finds out whether the machine refuses namespaces, the firewall or both, after a trial
// with every layer has failed. It turns off each refused layer, and stores the cause in reasons.
// It returns an error if a sandbox cannot be built even without those two layers.
func (d *Driver) disableRefusedLayers(reasons *layerErrors) error {
	layers := &d.layers

	// Test namespaces first, with the firewall off.
	layers.Firewall = false
	reasons.namespaces = d.buildTrialSandbox()
	if reasons.namespaces != nil {
		layers.Namespaces = false
		if err := d.buildTrialSandbox(); err != nil {
			return fmt.Errorf("cannot build a sandbox: %w; --sandbox=off runs functions without one", err)
		}
	}

	// Then test the firewall, which needs seccomp.
	layers.Firewall = layers.Seccomp
	reasons.firewall = d.buildTrialSandbox()
	if reasons.firewall != nil {
		layers.Firewall = false
	}
	return nil
}

// buildTrialSandbox builds a sandbox with the layers that are currently on, and then kills it.
// With namespaces, it also attaches a directory to the sandbox. It returns an error if any step fails.
func (d *Driver) buildTrialSandbox() error {
	settings := supervisor.Settings{Namespaces: d.layers.Namespaces, Privileged: d.supervisor.Privileged}
	trialSupervisor := &supervisor.Supervisor{Settings: settings}
	defer trialSupervisor.Close()
	output, outputWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()

	spec := d.baseSandboxSpec(d.dir, nil)
	trial := &process{driver: d}
	cmd := &pendingCommand{Command: supervisor.Command{Dir: "/", Files: []*os.File{outputWriter, outputWriter}}}
	startErr := trial.startChild(context.Background(), cmd, trial.logRefusal, func(cmd *pendingCommand) (*supervisor.Process, error) {
		return trialSupervisor.Start(wrapInSandbox(spec, cmd.Command))
	})
	closeErr := outputWriter.Close()
	if err := errors.Join(startErr, closeErr); err != nil {
		return err
	}
	defer trial.firewallListener.Close()
	defer trial.child.Signal(syscall.SIGKILL)

	if err := readTrialResult(output, trial.child, spec.Root); err != nil {
		return err
	}
	if !spec.Namespaces {
		return nil
	}
	return trial.child.Attach(filepath.Join(d.dir, runtimesDir), spec.Code)
}

// readTrialResult reads the first line that a trial sandbox prints, and returns nil if that line is "built".
// Otherwise it waits for the trial to end, and returns the trial's error message with the path root removed from it.
func readTrialResult(output io.Reader, trial *supervisor.Process, root string) error {
	reader := bufio.NewReader(output)
	firstLine, _ := reader.ReadString('\n')
	if firstLine == "built\n" {
		return nil
	}
	_, _ = io.Copy(io.Discard, reader)
	<-trial.Done

	// The line has the form "stoke-sandbox: reason".
	message := strings.ReplaceAll(strings.TrimSpace(firstLine), root, "")
	if _, reason, _ := strings.Cut(message, ": "); reason != "" {
		return errors.New(reason)
	}
	return errors.New("it " + trial.ExitReason)
}

// recordWorking adds a passing health check for a layer.
func (l *sandboxLayers) recordWorking(layer, format string, args ...any) {
	l.checks = append(l.checks, v1.Check{Name: layer, Healthy: true, Message: fmt.Sprintf(format, args...)})
}

// recordMissing adds a degraded health check for a layer, and lists the layer as missing.
func (l *sandboxLayers) recordMissing(layer, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	l.checks = append(l.checks, v1.Check{Name: layer, Healthy: true, Degraded: true, Message: message})
	l.missing = append(l.missing, layer+": "+message)
}

// recordChecks adds a health check for each layer, which says whether the layer works or why it does not.
func (l *sandboxLayers) recordChecks(reasons layerErrors) {
	switch {
	case l.Namespaces && supervisor.Privileged():
		l.recordWorking("namespaces", "mount, pid, IPC and UTS, with an unprivileged user")
	case l.Namespaces:
		l.recordWorking("namespaces", "user, mount, pid, IPC and UTS")
	case l.isolatesFunctions():
		l.recordMissing("namespaces", "refused (%v); Landlock and seccomp keep functions apart, "+
			"and $STOKE_USERFUNC, $STOKE_SECRETS and $STOKE_CONFIGS stand for Fission's paths", reasons.namespaces)
	default:
		l.recordMissing("namespaces", "refused (%v); without Landlock and seccomp too, "+
			"functions can reach the server's files", reasons.namespaces)
	}

	if l.Landlock > 0 {
		l.recordWorking("landlock", "version %d", l.Landlock)
	} else {
		l.recordMissing("landlock", "the kernel has none, or it is turned off")
	}

	if l.Seccomp {
		l.recordWorking("seccomp", "filtering system calls")
	} else {
		l.recordMissing("seccomp", "the kernel has none, or this architecture has no filter")
	}

	if l.Firewall {
		l.recordWorking("firewall", "connections to this machine and its link are checked")
	} else {
		reason := cmp.Or(reasons.firewall, errors.New("it needs seccomp"))
		l.recordMissing("firewall", "refused (%v); functions can reach every service on this machine", reason)
	}

	l.recordCgroupChecks(reasons.cgroups)
}

// recordCgroupChecks adds a health check for each cgroup controller.
// The check for an unavailable controller says how the limit is enforced instead.
func (l *sandboxLayers) recordCgroupChecks(reason error) {
	fallbacks := map[string]string{
		cgroup.Memory:    "memory is measured up to ten times a second",
		cgroup.CPU:       "a limit lowers the priority",
		cgroup.Processes: "processes are counted up to ten times a second",
	}
	if l.Namespaces {
		fallbacks[cgroup.Processes] = "RLIMIT_NPROC applies"
	}
	for _, controller := range cgroup.Controllers {
		if version := l.cgroups.Version(controller); version > 0 {
			l.recordWorking(controller+" cgroup", "version %d", version)
		} else {
			l.recordMissing(controller+" cgroup", "unavailable (%v); %s instead", reason, fallbacks[controller])
		}
	}
}

// isolatesFunctions reports whether the working layers are enough to keep a function from the server's files and sockets.
func (l *sandboxLayers) isolatesFunctions() bool {
	return l.Seccomp && (l.Namespaces || l.Landlock > 0)
}

// IsSandboxed reports whether functions are isolated from the server and from each other.
func (d *Driver) IsSandboxed() bool { return d.layers.isolatesFunctions() }

// Checks returns a health check for each layer of the sandbox, and for each interpreter that cannot be forked.
func (d *Driver) Checks() []v1.Check { return slices.Concat(d.layers.checks, d.forkServers.checks()) }
