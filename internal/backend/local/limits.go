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

// limitsOf returns the limits of a runtime that is generic, or made for a version.
func (d *Driver) limitsOf(env *v1.Environment, version *v1.FunctionVersion) corev1.ResourceList {
	limits := corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(d.limits.InstanceMemory.Max, resource.BinarySI)}
	maps.Copy(limits, env.Spec.Resources.Limits)
	if version != nil {
		maps.Copy(limits, version.Spec.Snapshot.Resources.Limits)
	}
	return limits
}

// memorySetting returns how an environment's runtimes are told their memory limit, or nil if they are not.
func (d *Driver) memorySetting(env *v1.Environment) *runtimes.MemorySetting {
	rt := builtIn(env)
	if c := env.Spec.Runtime.Container; c != nil && len(c.Command) > 0 {
		rt = runtimes.ForInterpreter(filepath.Base(c.Command[0]))
	}
	if rt == nil || !d.walls.on {
		return nil
	}
	return rt.Memory
}

// tellMemoryLimit returns variables with the one that states the process's memory limit, if the runtime reads it at that time.
func (p *process) tellMemoryLimit(variables map[string]string, atStart bool) map[string]string {
	setting, limit := p.driver.memorySetting(p.env), p.memoryLimit.Load()
	if setting == nil || setting.AtStart != atStart || limit == 0 {
		return variables
	}
	told := map[string]string{}
	if c := p.env.Spec.Runtime.Container; c != nil {
		told[setting.Variable] = kind.Literals(c.Env)[setting.Variable]
	}
	maps.Copy(told, variables)
	setting.Apply(told, limit)
	return told
}

// ranOutOfMemory reports whether the kernel, or the runtime's own limit, ended a process that has ended.
func (p *process) ranOutOfMemory() bool {
	if p.capture.Saw() {
		return strings.HasPrefix(p.child.Ending, "was killed")
	}
	return p.cgroup.RanOutOfMemory() && p.child.Ending == killed
}

// limit applies the limits that are set, over those that the process has.
func (p *process) limit(resources corev1.ResourceRequirements) error {
	if !p.driver.walls.on {
		return nil
	}
	if memory := resources.Limits.Memory().Value(); memory > 0 {
		p.memoryLimit.Store(min(memory, p.driver.limits.Memory.Max))
		if err := p.cgroup.LimitMemory(p.memoryLimit.Load()); err != nil {
			return fmt.Errorf("a memory limit of %s is less than the runtime needs; raise --maxmemory", humanize.IBytes(uint64(memory)))
		}
	}
	if cpu := resources.Limits.Cpu().MilliValue(); cpu > 0 {
		p.cpuLimit.Store(cpu)
		return p.cgroup.LimitCPU(min(cpu, 1000*int64(runtime.NumCPU())))
	}
	return nil
}

// yield stands in for a CPU limit where no cgroup can set one.
func (p *process) yield() {
	if p.cpuLimit.Load() > 0 && p.cgroup.Version(cgroup.CPU) == 0 {
		lowerPriority(p.child.PID)
	}
}

// weigh returns the bytes that the runtime's processes have.
func (p *process) weigh(pids ...int) int64 {
	if memory, known := p.cgroup.Memory(); known {
		return memory
	} else if p.forked {
		return exactly.read(pids...)
	}
	return roughly.read(pids...)
}

// measured takes the census's count, and enforces what no cgroup does.
func (p *process) measured(u usage) {
	memory, known := p.weigh(u.pids...), p.cgroup.Version(cgroup.Memory) > 0
	p.memory.Store(memory)
	switch walls := &p.driver.walls; {
	case !walls.on:
	case !known && memory > p.memoryLimit.Load() && exactly.read(u.pids...) > p.memoryLimit.Load():
		p.kill(p.outOfMemory())
	case p.cgroup.Version(cgroup.Processes) == 0 && !walls.Namespaces && u.threads > p.processes.Max:
		p.kill(fmt.Sprint("was killed, being ", p.processes.Check(u.threads)))
	}
}

func (p *process) kill(why string) {
	p.killedFor.CompareAndSwap(nil, &why)
	p.child.Signal(syscall.SIGKILL)
}

func (p *process) outOfMemory() string {
	return fmt.Sprintf("%s, at its limit of %s (--maxmemory)", pool.OutOfMemory, humanize.IBytes(uint64(p.memoryLimit.Load())))
}

func (p *process) Memory() int64 { return p.memory.Load() }

// CPUTime counts in shares of the limit, so a runtime that is held to it shows as fully busy.
func (p *process) CPUTime() time.Duration {
	used := cpuTime(p.PID())
	if limit := p.cpuLimit.Load(); limit > 0 && limit < 1000 && p.cgroup.Version(cgroup.CPU) > 0 {
		return used * 1000 / time.Duration(limit)
	}
	return used
}
