package local

import (
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/cgroup"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// resourceLimits returns the memory and CPU limits of a runtime. version is nil for a warm runtime.
// A version's limits override the environment's limits, which override the server's default.
func (d *Driver) resourceLimits(env *v1.Environment, version *v1.FunctionVersion) corev1.ResourceList {
	limits := memoryLimitList(d.limits.InstanceMemory.Max)
	maps.Copy(limits, env.Spec.Resources.Limits)
	if version != nil {
		maps.Copy(limits, version.Spec.Snapshot.Resources.Limits)
	}
	return limits
}

// memoryLimitList returns a list of limits that has only a memory limit.
func memoryLimitList(bytes int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(bytes, resource.BinarySI)}
}

// memorySetting returns the environment variable setting that passes the memory limit to an environment's runtimes.
// It returns nil if the runtime has no such setting, or if sandboxes are off and so no limit applies.
func (d *Driver) memorySetting(env *v1.Environment) *runtimes.MemorySetting {
	known := builtInRuntime(env)
	if command := customCommand(env); len(command) > 0 {
		known = runtimes.ForInterpreter(filepath.Base(command[0]))
	}
	if known == nil || !d.layers.isEnabled {
		return nil
	}
	return known.Memory
}

// These are the values of withMemoryVariable's isStarting argument.
const (
	atStart = true
	atLoad  = false
)

// withMemoryVariable returns a copy of variables that includes the variable that states the process's memory limit.
// A runtime reads that variable either when it starts or when it loads a function.
// At the other of those two times, or if there is no such variable or no limit, variables is returned unchanged.
func (p *process) withMemoryVariable(variables map[string]string, isStarting bool) map[string]string {
	setting := p.driver.memorySetting(p.env)
	limit := p.memoryLimit.Load()
	if setting == nil || setting.AtStart != isStarting || limit == 0 {
		return variables
	}
	result := map[string]string{}
	if container := p.env.Spec.Runtime.Container; container != nil {
		result[setting.Variable] = kind.LiteralVariables(container.Env)[setting.Variable]
	}
	maps.Copy(result, variables)
	setting.Apply(result, limit)
	return result
}

// applyLimits sets the process's memory and CPU limits. A limit that is absent from limits keeps its current value.
func (p *process) applyLimits(limits corev1.ResourceList) error {
	if !p.driver.layers.isEnabled {
		return nil
	}
	if memory := limits.Memory().Value(); memory > 0 {
		p.memoryLimit.Store(min(memory, p.driver.limits.Memory.Max))
		if err := p.cgroup.LimitMemory(p.memoryLimit.Load()); err != nil {
			return fmt.Errorf("a memory limit of %s is less than the runtime needs; raise --maxmemory", humanize.IBytes(uint64(memory)))
		}
	}
	if millicores := limits.Cpu().MilliValue(); millicores > 0 {
		p.cpuLimit.Store(millicores)
		machineMillicores := 1000 * int64(runtime.NumCPU())
		return p.cgroup.LimitCPU(min(millicores, machineMillicores))
	}
	return nil
}

// hasCgroup reports whether the process's cgroup has a controller.
func (p *process) hasCgroup(controller string) bool { return p.cgroup.Version(controller) > 0 }

// approximateCPULimit lowers the process's scheduling priority if it has a CPU limit that no cgroup can enforce.
func (p *process) approximateCPULimit() {
	if p.cpuLimit.Load() > 0 && !p.hasCgroup(cgroup.CPU) {
		lowerPriority(p.child.PID)
	}
}

// measureMemory returns the bytes of memory that the process's cgroup uses.
// If there is no memory cgroup, it returns the total for pids instead.
func (p *process) measureMemory(pids ...int) int64 {
	if memory, isKnown := p.cgroup.MemoryUsage(); isKnown {
		return memory
	}
	if p.isForked {
		// A forked runtime shares many pages with its fork server, and resident memory would count those pages in full.
		return proportionalMemory.read(pids...)
	}
	return residentMemory.read(pids...)
}

// applySample updates the process's memory usage from a sample.
// It kills the process if it is over a memory or process limit that the kernel is not enforcing.
func (p *process) applySample(sample usageSample) {
	p.sampledPIDs.Store(&sample.pids)
	memory := p.measureMemory(sample.pids...)
	p.memoryUsage.Store(memory)
	if !p.driver.layers.isEnabled {
		return
	}

	// The quick measurement can count a shared page several times, so a slower, exact measurement must confirm it.
	seemsOverMemory := !p.hasCgroup(cgroup.Memory) && memory > p.memoryLimit.Load()
	if seemsOverMemory && proportionalMemory.read(sample.pids...) > p.memoryLimit.Load() {
		p.kill(p.outOfMemoryReason())
		return
	}
	// With namespaces, RLIMIT_NPROC enforces the limit on processes.
	kernelLimitsProcesses := p.hasCgroup(cgroup.Processes) || p.driver.layers.Namespaces
	if !kernelLimitsProcesses && sample.threads > p.processLimit.Max {
		p.kill(fmt.Sprint("was killed, being ", p.processLimit.Check(sample.threads)))
	}
}

// kill sends the process SIGKILL. The reason from the first call becomes the process's exit reason.
func (p *process) kill(reason string) {
	p.killReason.CompareAndSwap(nil, &reason)
	p.child.Signal(syscall.SIGKILL)
}

// ranOutOfMemory reports whether a runtime that has ended did so for lack of memory.
// Either the runtime aborted at the limit that it enforces itself, or the kernel killed it at its cgroup's limit.
func (p *process) ranOutOfMemory() bool {
	if printedOutOfMemory := p.capture.SawWatchedText(); printedOutOfMemory {
		return strings.HasPrefix(p.child.ExitReason, "was killed")
	}
	return p.cgroup.RanOutOfMemory() && p.child.ExitReason == killedBySIGKILL
}

// outOfMemoryReason returns the exit reason for a process that has run out of memory.
func (p *process) outOfMemoryReason() string {
	return fmt.Sprintf("%s, at its limit of %s (--maxmemory)", pool.ExitOutOfMemory, humanize.IBytes(uint64(p.memoryLimit.Load())))
}

// Memory returns the latest measurement of the runtime's memory, in bytes.
func (p *process) Memory() int64 { return p.memoryUsage.Load() }

// CPUTime returns the CPU time that the runtime and its children have used. If a cgroup limits the runtime to less than one core,
// the time is scaled up, so that a runtime that is throttled at its limit appears fully busy.
func (p *process) CPUTime() time.Duration {
	pids := []int{p.PID()}
	if sampled := p.sampledPIDs.Load(); sampled != nil {
		pids = *sampled
	}
	used := cpuTime(pids)
	millicores := p.cpuLimit.Load()
	isUnderOneCore := millicores > 0 && millicores < 1000
	if isUnderOneCore && p.hasCgroup(cgroup.CPU) {
		return used * 1000 / time.Duration(millicores)
	}
	return used
}
