package bench

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/stokefn/stoke/internal/stoketest"
)

const mebibyte = 1 << 20

// peakRSS returns a process's peak resident memory in MiB, or 0 if the process has exited.
func peakRSS(pid int) float64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return float64(status.VmHWM) / mebibyte
}

// cpuSeconds returns the CPU time that a process has used.
func cpuSeconds(b *testing.B, pid int) float64 {
	process, err := procfs.NewProc(pid)
	stoketest.Must(b, err)
	stat, err := process.Stat()
	stoketest.Must(b, err)
	return stat.CPUTime()
}

// processTree returns a process and all its descendants.
func processTree(b *testing.B, root int) []procfs.Proc {
	processes, err := procfs.AllProcs()
	stoketest.Must(b, err)
	var tree []procfs.Proc
	children := map[int][]procfs.Proc{}
	for _, process := range processes {
		stat, err := process.Stat()
		if err != nil {
			continue
		}
		if process.PID == root {
			tree = append(tree, process)
		} else {
			children[stat.PPID] = append(children[stat.PPID], process)
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].PID]...)
	}
	return tree
}

// processPSS returns the proportional set size, in MiB, of one process.
func processPSS(b *testing.B, pid int) float64 {
	process, err := procfs.NewProc(pid)
	stoketest.Must(b, err)
	memory, err := process.ProcSMapsRollup()
	stoketest.Must(b, err)
	return float64(memory.Pss) / mebibyte
}

// treePSS returns the total proportional set size, in MiB, of a process and all its descendants.
func treePSS(b *testing.B, root int) float64 {
	var total uint64
	for _, process := range processTree(b, root) {
		memory, _ := process.ProcSMapsRollup() // a process that has exited counts as 0
		total += memory.Pss
	}
	return float64(total) / mebibyte
}

// treeCPUTime returns the CPU time that the threads of a process and of all its descendants have used, to the nanosecond.
func treeCPUTime(b *testing.B, root int) (total time.Duration) {
	for _, process := range processTree(b, root) {
		threads, _ := procfs.AllThreads(process.PID) // a process that has exited counts as 0
		for _, thread := range threads {
			stat, _ := thread.Schedstat()
			total += time.Duration(stat.RunningNanoseconds)
		}
	}
	return total
}
