//go:build !cluster

package faults

import (
	"path/filepath"
	"syscall"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestSoak(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node, stoketest.Python)
	server := stoketest.Start(t, "--archive-grace=5s", "--max-code-cache=1")
	test := &soak{t: t, inbox: harness.NewInbox(t, "127.0.0.1")}
	test.platform.Store(new(*server.Platform))
	test.killInstance = func(in v1.Instance) {
		if in.PID > 0 && server.PID(in.Name) == in.PID {
			_ = syscall.Kill(in.PID, syscall.SIGKILL) // the instance may have just exited
		}
		server.AwaitGone(in.Name)
	}
	test.serverKills = []func(){func() {
		server.Kill()
		server.Launch()
		test.platform.Store(new(*server.Platform))
	}}
	var left []string
	t.Cleanup(func() {
		if left != nil {
			t.Logf("these files are left: %q", left)
		}
	})
	test.awaitClean = func() {
		stoketest.Eventually(t, "only the supervisor is left", func() bool { return len(harness.Descendants(t, server.ServerPID())) <= 1 })
		for _, pattern := range []string{"archives/*/*", "run/code/*", "run/sockets/*", "run/instances/[A-Z0-9]*"} {
			stoketest.Eventually(t, pattern+" is empty", func() bool {
				left, _ = filepath.Glob(filepath.Join(server.DataDir, pattern))
				return left == nil
			})
		}
	}
	test.run()
}
