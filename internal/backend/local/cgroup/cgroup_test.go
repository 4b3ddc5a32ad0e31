package cgroup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func openWith(t *testing.T, controller string) Group {
	g, err := Open("stoke-test")
	t.Cleanup(g.Remove)
	stoketest.Need(t, stoketest.Requirement{Name: "the " + controller + " cgroup controller", Remedy: stoketest.Root.Remedy, Check: func() error {
		if g.Version(controller) == 0 {
			return fmt.Errorf("it is unavailable: %w", err)
		}
		return nil
	}})
	return g
}

func TestACPULimitAboveTheServersIsTaken(t *testing.T) {
	server := openWith(t, CPU)
	child, err := server.Child("child", 10)
	t.Cleanup(child.Remove)
	stoketest.Must(t, err)
	stoketest.Must(t, server.LimitCPU(500))
	stoketest.Must(t, child.LimitCPU(100))
	stoketest.Must(t, child.LimitCPU(1000))
	if quota := strings.Fields(child[CPU].read(child[CPU].choose("cpu.cfs_quota_us", "cpu.max")))[0]; quota == "10000" {
		t.Error("the earlier limit still holds")
	}
}

func TestALimitOnProcessesAboveTheKernelsIsTaken(t *testing.T) {
	child, err := openWith(t, Processes).Child("child", 10_000_000)
	t.Cleanup(child.Remove)
	stoketest.Must(t, err)
}
