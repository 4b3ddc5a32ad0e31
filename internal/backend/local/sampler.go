package local

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// The pause between two samples is samplePauseFactor times as long as the last sample took, within these bounds.
	// Sampling therefore uses about a fiftieth of a core, unless that would need a pause of over maxSamplePause.
	samplePauseFactor = 50
	minSamplePause    = 100 * time.Millisecond
	maxSamplePause    = time.Second
)

// A usageSample lists the operating-system processes of one runtime or build, and counts their threads.
type usageSample struct {
	pids    []int
	threads int64
}

// A usageSampler periodically measures every runtime or build that is running a user's code.
// The measurements feed the pool's memory budget, and enforce the limits that no cgroup enforces.
type usageSampler struct {
	mu sync.Mutex
	// tracked holds the runtimes and builds to measure, by root pid. A root pid is the pid of the supervisor's child.
	tracked map[int]*process
	// added wakes the sampler when it is idle and a process is added.
	added chan struct{}

	// rootPIDs maps each pid of the machine, as of the last sample, to the root pid of the runtime or build
	// that it belongs to, or to 0. With this cache, a sample reads /proc only for new processes and tracked processes.
	// Only the goroutine that calls run uses rootPIDs.
	rootPIDs map[int]int
}

func newUsageSampler() *usageSampler {
	return &usageSampler{tracked: map[int]*process{}, added: make(chan struct{}, 1)}
}

// add begins to measure a process. Adding the same process again has no further effect.
func (s *usageSampler) add(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tracked[p.child.PID] = p
	select {
	case s.added <- struct{}{}:
	default:
	}
}

// remove stops measuring a process. It leaves in place a newer process that has reused the pid.
func (s *usageSampler) remove(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tracked[p.child.PID] == p {
		delete(s.tracked, p.child.PID)
	}
}

// run takes samples until ctx ends, and calls beforeSample before each sample. It is idle while no process is tracked.
func (s *usageSampler) run(ctx context.Context, beforeSample func()) {
	pause := minSamplePause
	for {
		// Only one of these channels is set, and the select below never receives from the nil channel.
		var added <-chan struct{}
		var sampleIsDue <-chan time.Time
		if len(s.snapshot()) == 0 {
			added = s.added
			s.rootPIDs = nil
		} else {
			sampleIsDue = time.After(pause)
		}

		select {
		case <-ctx.Done():
			return
		case <-added:
		case <-sampleIsDue:
			beforeSample()
			start := time.Now()
			for p, sample := range s.sample() {
				p.applySample(sample)
			}
			pause = min(max(minSamplePause, samplePauseFactor*time.Since(start)), maxSamplePause)
		}
	}
}

// snapshot returns a copy of the map of tracked processes.
func (s *usageSampler) snapshot() map[int]*process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.tracked)
}

// sample scans /proc, and returns a sample for each tracked runtime or build that is still running.
func (s *usageSampler) sample() map[*process]usageSample {
	machineProcesses, _ := procfs.AllProcs() // On a system with no /proc, there is nothing to measure.
	// The snapshot must be taken after the scan. Otherwise a runtime that is added in between
	// would be missing from it, and the runtime's children would be cached as belonging to no runtime.
	tracked := s.snapshot()

	rootPIDs := make(map[int]int, len(machineProcesses))
	samples := map[*process]usageSample{}
	for _, machineProcess := range machineProcesses {
		rootPID := s.findRootPID(machineProcess.PID, tracked)
		rootPIDs[machineProcess.PID] = rootPID
		owner := tracked[rootPID]
		if owner == nil {
			continue
		}
		stat, _ := machineProcess.Stat() // A process that has just ended counts as having no threads.
		sample := samples[owner]
		sample.pids = append(sample.pids, machineProcess.PID)
		sample.threads += int64(stat.NumThreads)
		samples[owner] = sample
	}
	s.rootPIDs = rootPIDs
	return samples
}

// findRootPID returns the root pid of the runtime or build that a process of the machine belongs to, or 0 if there is none.
func (s *usageSampler) findRootPID(pid int, tracked map[int]*process) int {
	if tracked[pid] != nil {
		return pid
	}
	if rootPID, isCached := s.rootPIDs[pid]; isCached {
		return rootPID
	}
	stat, err := readProcStat(pid)
	if err != nil {
		return 0
	}
	// Checking both the process group and the parent also finds orphans. Without a pid namespace, an orphan
	// stays in the runtime's process group. In a pid namespace, it becomes a child of the sandbox's init program.
	if tracked[stat.PGRP] != nil {
		return stat.PGRP
	}
	if stat.PPID > 1 {
		return s.findRootPID(stat.PPID, tracked)
	}
	return 0
}

// readProcStat reads a process's /proc/PID/stat.
func readProcStat(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}
