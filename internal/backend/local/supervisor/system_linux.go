package supervisor

import (
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// executable is this program, even if its file has since been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func children() []int {
	var pids []int
	all, _ := procfs.AllProcs() // without /proc, process groups are all there is to go by
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == os.Getpid() {
			pids = append(pids, p.PID)
		}
	}
	return pids
}
