package cgroup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// openWithController opens a group that is removed when the test ends. The test cannot run without the controller.
func openWithController(t *testing.T, controller string) Group {
	group, err := Open("stoke-test")
	t.Cleanup(group.Remove)
	stoketest.Need(t, stoketest.Requirement{
		Name:   "the " + controller + " cgroup controller",
		Remedy: stoketest.Root.Remedy,
		Check: func() error {
			if group.Version(controller) == 0 {
				return fmt.Errorf("it is unavailable: %w", err)
			}
			return nil
		},
	})
	return group
}

func TestACPULimitAboveTheParentsLimitIsAccepted(t *testing.T) {
	parent := openWithController(t, CPU)
	child, err := parent.CreateChild("child", 10)
	t.Cleanup(child.Remove)
	stoketest.Must(t, err)
	stoketest.Must(t, parent.LimitCPU(500))
	stoketest.Must(t, child.LimitCPU(100))
	stoketest.Must(t, child.LimitCPU(1000))

	dir := child[CPU]
	setting := dir.read(dir.fileName("cpu.cfs_quota_us", "cpu.max"))
	if quota := strings.Fields(setting)[0]; quota == "10000" {
		t.Error("the earlier limit still holds")
	}
}

func TestAProcessLimitAboveTheKernelsMaximumIsAccepted(t *testing.T) {
	child, err := openWithController(t, Processes).CreateChild("child", 10_000_000)
	t.Cleanup(child.Remove)
	stoketest.Must(t, err)
}
