package local

import (
	"time"

	"github.com/prometheus/procfs"
)

// Where there is no /proc these read zero, and instances are added for waiting
// requests alone.

func cpuTime(pid int) time.Duration {
	stat, _ := statOf(pid)
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

// An idleMeter measures the machine's idle cores from one reading to the next.
type idleMeter struct {
	at      time.Time
	seconds float64
}

func (m *idleMeter) read() (cores float64) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	stat, err := fs.Stat()
	if err != nil {
		return 0
	}
	now, idle := time.Now(), stat.CPUTotal.Idle+stat.CPUTotal.Iowait
	if !m.at.IsZero() {
		cores = (idle - m.seconds) / now.Sub(m.at).Seconds()
	}
	m.at, m.seconds = now, idle
	return cores
}
