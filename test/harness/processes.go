package harness

import (
	"fmt"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// AwaitExited waits until each process has exited.
func AwaitExited(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		stoketest.Eventually(t, fmt.Sprint("process ", pid, " has ended"), func() bool { return !stoketest.Alive(pid) })
	}
}
