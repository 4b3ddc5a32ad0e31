//go:build !cluster

package test

import (
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestACanaryGoesOnAfterARestart(t *testing.T) {
	s := startServer(t)
	s.Deploy("f", stoketest.File(t, "f.js", answering("one")))
	s.Deploy("old", stoketest.File(t, "f.js", answering("old")))
	s.Deploy("new", stoketest.File(t, "f.js", answering("new")))
	steps := []string{"--increment-step=40", "--increment-interval=1s", "--min-requests=1"}
	s.Run(append([]string{"canary", "create", "c", "--route=old", "--oldfunction=old", "--newfunction=new"}, steps...)...)
	s.Try(append([]string{"deploy", stoketest.File(t, "f.js", answering("two")), "--canary", "--timeout=5s"}, steps...)...)

	// Each canary gets exactly one call, which ends its first step and leaves none for the second.
	stepOnce := func(path, body string, show ...string) {
		s.AwaitOutput("0 of 0 calls failed at 40%", show...)
		stoketest.Eventually(t, path+" has answered "+body, func() bool { return s.Get(path).Body == body })
		s.AwaitOutput("0 of 0 calls failed at 80%", show...)
	}
	stepOnce("/old", "new", "canary", "get", "c")
	stepOnce("/f", "two", "fn", "describe", "f")

	s.Kill()
	s.Launch()
	stoketest.Contains(t, s.Run("route", "get", "old"), "new=80%,old=20%")
	stoketest.Contains(t, s.Run("fn", "describe", "f"), "f-v2 at 80%")
	trickle(t, s.Platform, "/old")
	trickle(t, s.Platform, "/f")
	s.Run("canary", "follow", "c")
	stoketest.Eventually(t, "the new version serves", func() bool { return !strings.Contains(s.Run("fn", "describe", "f"), "Canary") })
	wantOnly(t, s.Platform, "/old", "new")
	wantOnly(t, s.Platform, "/f", "two")
}
