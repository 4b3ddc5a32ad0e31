package harness

import (
	"testing"

	"github.com/prometheus/procfs"

	"github.com/stokefn/stoke/internal/stoketest"
)

// Descendants returns the IDs of all processes below root, in breadth-first order.
func Descendants(t *testing.T, root int) []int {
	all, err := procfs.AllProcs()
	stoketest.Must(t, err)
	children := map[int][]int{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}
