package supervisor

import (
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// executable returns a path that runs this same program, even if the program's file has been replaced since it started.
func executable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes this process the parent of any descendant whose parent ends.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// listChildren returns the pids of this process's children.
func listChildren() []int {
	var pids []int
	// If /proc cannot be read, the list is empty, and the supervisor can kill only by process group.
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && stat.PPID == os.Getpid() {
			pids = append(pids, process.PID)
		}
	}
	return pids
}
