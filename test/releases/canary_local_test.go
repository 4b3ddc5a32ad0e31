//go:build !cluster

package releases

import (
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestACanaryResumesAfterARestart(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Answering("one")))
	stoke.Deploy("old", stoketest.File(t, "f.js", harness.Answering("old")))
	stoke.Deploy("new", stoketest.File(t, "f.js", harness.Answering("new")))
	steps := []string{"--increment-step=40", "--increment-interval=1s", "--min-requests=1"}
	stoke.Run(append([]string{"canary", "create", "c", "--route=old", "--oldfunction=old", "--newfunction=new"}, steps...)...)
	stoke.Try(append([]string{"deploy", stoketest.File(t, "f.js", harness.Answering("two")), "--canary", "--timeout=5s"}, steps...)...)

	// Each canary's new version gets exactly one call. That call completes the first step, and the second step then waits for calls.
	stepOnce := func(path, body string, show ...string) {
		stoke.AwaitOutput("0 of 0 calls failed in the 40% step", show...)
		stoketest.Eventually(t, path+" has answered "+body, func() bool { return stoke.Get(path).Body == body })
		stoke.AwaitOutput("0 of 0 calls failed in the 80% step", show...)
	}
	stepOnce("/old", "new", "canary", "get", "c")
	stepOnce("/f", "two", "fn", "describe", "f")

	stoke.Kill()
	stoke.Launch()
	stoketest.Contains(t, stoke.Run("route", "get", "old"), "new=80%,old=20%")
	stoketest.Contains(t, stoke.Run("fn", "describe", "f"), "f-v2 at 80%")
	startLightLoad(t, stoke.Platform, "/old")
	startLightLoad(t, stoke.Platform, "/f")
	stoke.Run("canary", "follow", "c")
	stoketest.Eventually(t, "the new version serves", func() bool { return !strings.Contains(stoke.Run("fn", "describe", "f"), "Canary") })
	expectOnlyBody(t, stoke.Platform, "/old", "new")
	expectOnlyBody(t, stoke.Platform, "/f", "two")
}
