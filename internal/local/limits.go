package local

import (
	"fmt"
	"runtime"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	corev1 "k8s.io/api/core/v1"

	"github.com/stokefn/stoke/internal/local/cgroup"
	"github.com/stokefn/stoke/internal/pool"
)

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
	used := cpuTime(p.child.PID)
	if limit := p.cpuLimit.Load(); limit > 0 && limit < 1000 && p.cgroup.Version(cgroup.CPU) > 0 {
		return used * 1000 / time.Duration(limit)
	}
	return used
}
