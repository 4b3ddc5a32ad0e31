//go:build !cluster

package test

import (
	"path/filepath"
	"syscall"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestSoak(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node, stoketest.Python)
	server := stoketest.Start(t, "--archive-grace=5s", "--max-code-cache=1")
	s := &soak{t: t, inbox: newInbox(t, "127.0.0.1")}
	s.platform.Store(new(*server.Platform))
	s.killInstance = func(in v1.Instance) {
		if in.PID > 0 && server.PID(in.Name) == in.PID {
			_ = syscall.Kill(in.PID, syscall.SIGKILL) // it may have retired just now
		}
		server.AwaitGone(in.Name)
	}
	s.killOwn = []func(){func() {
		server.Kill()
		server.Launch()
		s.platform.Store(new(*server.Platform))
	}}
	s.awaitClean = func() {
		stoketest.Eventually(t, "only the supervisor is left", func() bool { return len(descendants(t, server.ServerPID())) <= 1 })
		for _, pattern := range []string{"archives/*/*", "run/code/*", "run/sockets/*", "run/instances/[A-Z0-9]*"} {
			stoketest.Eventually(t, pattern+" is empty", func() bool {
				left, _ := filepath.Glob(filepath.Join(server.DataDir, pattern))
				return left == nil
			})
		}
	}
	s.run()
}
