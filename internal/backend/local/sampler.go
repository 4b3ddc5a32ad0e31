package local

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/stokefn/stoke/internal/retry"
)

const (
	// The pause between two samples is samplePauseFactor times as long as the last sample took, within these bounds.
	// Sampling therefore uses about a fiftieth of a core, unless that would need a pause of over maxSamplePause.
	samplePauseFactor = 50
	minSamplePause    = 100 * time.Millisecond
	maxSamplePause    = time.Second
	// frozenCheckInterval is how often frozen processes are checked while no other process is running.
	frozenCheckInterval = 5 * time.Second
	// maxCacheAge is how long the result of a scan is trusted. Later, the machine may have given its pids to other processes.
	maxCacheAge = 5 * time.Second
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
	// changed wakes the sampler when it has had nothing to measure, and a process is added or thawed.
	changed chan struct{}

	// scanMu is held during a scan of /proc. It guards rootPIDs.
	scanMu sync.Mutex
	// rootPIDs maps each pid of the machine, as of the last scan, to the root pid of the runtime or build
	// that it belongs to, or to 0. With this cache, a scan reads /proc only for new processes.
	rootPIDs  map[int]int
	scannedAt time.Time
}

func newUsageSampler() *usageSampler {
	return &usageSampler{tracked: map[int]*process{}, changed: make(chan struct{}, 1)}
}

// add begins to measure a process. Adding the same process again has no further effect.
func (s *usageSampler) add(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tracked[p.child.PID] = p
	s.notify()
}

// notify tells the sampler that it has a running process to measure.
func (s *usageSampler) notify() {
	select {
	case s.changed <- struct{}{}:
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

// run takes samples until ctx ends, and calls beforeSample before each sample. It takes none while no tracked process is running.
func (s *usageSampler) run(ctx context.Context, beforeSample func()) {
	pause := minSamplePause
	for s.awaitRunningProcess(ctx) && retry.Sleep(ctx, pause) {
		beforeSample()
		start := time.Now()
		for p, pids := range s.scan() {
			if !p.isFrozen() {
				p.applySample(usageSample{pids: pids, threads: countThreads(pids)})
			}
		}
		pause = min(max(minSamplePause, samplePauseFactor*time.Since(start)), maxSamplePause)
	}
}

// awaitRunningProcess waits until a tracked process is not frozen. It returns false if ctx ends first.
// Each time that it looks, it also kills the frozen processes that have started to run.
func (s *usageSampler) awaitRunningProcess(ctx context.Context) bool {
	for {
		// A frozen process that starts to run by itself notifies nobody, so it is checked regularly.
		var checkIsDue <-chan time.Time
		tracked := s.snapshot()
		isAnyRunning := false
		for _, p := range tracked {
			p.killIfSelfThawed()
			isAnyRunning = isAnyRunning || !p.isFrozen()
		}
		if isAnyRunning {
			return true
		}
		if len(tracked) > 0 {
			checkIsDue = time.After(frozenCheckInterval)
		}
		select {
		case <-ctx.Done():
			return false
		case <-s.changed:
		case <-checkIsDue:
		}
	}
}

// snapshot returns a copy of the map of tracked processes.
func (s *usageSampler) snapshot() map[int]*process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.tracked)
}

// scan reads /proc, and returns the pids of each tracked runtime or build that has not ended.
func (s *usageSampler) scan() map[*process][]int {
	s.scanMu.Lock()
	defer s.scanMu.Unlock()
	if time.Since(s.scannedAt) > maxCacheAge {
		s.rootPIDs = nil
	}
	s.scannedAt = time.Now()
	machineProcesses, _ := procfs.AllProcs() // On a system with no /proc, there is nothing to measure.
	// The snapshot must be taken after the listing. Otherwise a runtime that is added in between
	// would be missing from it, and the runtime's children would be cached as belonging to no runtime.
	tracked := s.snapshot()
	for _, p := range tracked {
		// An earlier scan may have seen this process while it was a warm runtime, and so belonged to nothing that was tracked.
		if s.rootPIDs[p.PID()] == 0 {
			delete(s.rootPIDs, p.PID())
		}
	}

	rootPIDs := make(map[int]int, len(machineProcesses))
	pidsByOwner := map[*process][]int{}
	for _, machineProcess := range machineProcesses {
		rootPID := findRootPID(machineProcess.PID, tracked, s.rootPIDs)
		rootPIDs[machineProcess.PID] = rootPID
		if owner := tracked[rootPID]; owner != nil {
			pidsByOwner[owner] = append(pidsByOwner[owner], machineProcess.PID)
		}
	}
	s.rootPIDs = rootPIDs
	return pidsByOwner
}

// listPIDs returns the current processes of a tracked runtime, so that they can be sent signals.
// It checks each pid without the cache, because the machine may have given a cached pid to an unrelated process.
func (s *usageSampler) listPIDs(p *process) []int {
	onlyThisRuntime := map[int]*process{p.child.PID: p}
	return slices.DeleteFunc(s.scan()[p], func(pid int) bool { return findRootPID(pid, onlyThisRuntime, nil) == 0 })
}

// findRootPID returns the root pid of the runtime or build that a process of the machine belongs to, or 0 if there is none.
func findRootPID(pid int, tracked map[int]*process, cachedRootPIDs map[int]int) int {
	if tracked[pid] != nil {
		return pid
	}
	if rootPID, isCached := cachedRootPIDs[pid]; isCached {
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
		return findRootPID(stat.PPID, tracked, cachedRootPIDs)
	}
	return 0
}

func countThreads(pids []int) (threads int64) {
	for _, pid := range pids {
		stat, _ := readProcStat(pid) // A process that has just ended counts as having no threads.
		threads += int64(stat.NumThreads)
	}
	return threads
}

// readProcStat reads a process's /proc/PID/stat.
func readProcStat(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}
