package bench

import (
	"testing"

	"github.com/prometheus/procfs"

	"github.com/stokefn/stoke/internal/stoketest"
)

const mebibyte = 1 << 20

// peakOf returns the most memory that a process has had resident, in MiB, or 0 if it has ended.
func peakOf(pid int) float64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return float64(status.VmHWM) / mebibyte
}

// cpuOf returns the seconds that a process has computed for.
func cpuOf(b *testing.B, pid int) float64 {
	process, err := procfs.NewProc(pid)
	stoketest.Must(b, err)
	stat, err := process.Stat()
	stoketest.Must(b, err)
	return stat.CPUTime()
}

// pssOf returns the MiB of a process and all its descendants.
func pssOf(b *testing.B, root int) float64 {
	processes, err := procfs.AllProcs()
	stoketest.Must(b, err)
	children := map[int][]procfs.Proc{}
	for _, p := range processes {
		if stat, err := p.Stat(); err == nil && p.PID == root {
			children[-1] = []procfs.Proc{p}
		} else if err == nil {
			children[stat.PPID] = append(children[stat.PPID], p)
		}
	}
	var total uint64
	for family := children[-1]; len(family) > 0; family = append(family[1:], children[family[0].PID]...) {
		memory, _ := family[0].ProcSMapsRollup() // one that has ended has none
		total += memory.Pss
	}
	return float64(total) / mebibyte
}
