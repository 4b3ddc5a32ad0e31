package local

import (
	"time"

	"github.com/prometheus/procfs"
)

// On a system with no /proc, both measurements in this file are zero.
// The pool then adds instances only for waiting requests, and never because instances are short of CPU.

// cpuTime returns the CPU time that some processes have used, including their children that have exited.
func cpuTime(pids []int) time.Duration {
	const ticksPerSecond = 100
	ticks := 0
	for _, pid := range pids {
		stat, _ := readProcStat(pid)
		ticks += int(stat.UTime+stat.STime) + stat.CUTime + stat.CSTime
	}
	return time.Duration(ticks) * time.Second / ticksPerSecond
}

// An idleMeter measures how many of the machine's cores are idle, averaged from one reading to the next.
type idleMeter struct {
	lastReadAt      time.Time
	lastIdleSeconds float64
}

// read returns the average number of idle cores since the last call. The first call returns 0.
func (m *idleMeter) read() (cores float64) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	stat, err := proc.Stat()
	if err != nil {
		return 0
	}
	now := time.Now()
	idleSeconds := stat.CPUTotal.Idle + stat.CPUTotal.Iowait
	if !m.lastReadAt.IsZero() {
		cores = (idleSeconds - m.lastIdleSeconds) / now.Sub(m.lastReadAt).Seconds()
	}
	m.lastReadAt = now
	m.lastIdleSeconds = idleSeconds
	return cores
}
