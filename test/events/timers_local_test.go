//go:build !cluster

package events

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestATimerNeitherRepeatsNorDropsAFiringAcrossRestarts(t *testing.T) {
	stoke := harness.StartServer(t)
	platform := stoke.Platform
	gate := stoke.NewGate(t)
	for _, name := range []string{"each", "held", "late", "missed"} {
		stoke.Create(name+".js", harness.Receiver)
	}
	stoke.Run("timer", "create", "each", "--function=each", "--cron=@every 1s")
	stoke.Run("timer", "create", "held", "--function=held", "--cron=@every 1s", "--overlap=skip", "--subpath=/?gate="+gate.URL)
	held := harness.AwaitDeliveries(t, platform, "held", 1)[0].ID()
	stoke.Kill()
	stoke.Launch()
	stoketest.Equal(t, "the firing that the kill interrupted", harness.AwaitDeliveries(t, platform, "held", 2)[1].ID(), held)
	gate.Open()
	stoke.Run("timer", "delete", "held")

	// The timers late and missed are due twice while the server is stopped, and then not again for a day.
	first := time.Now().Truncate(time.Minute).Add(time.Duration(time.Now().Second()/2*2+6) * time.Second).UTC()
	cron := fmt.Sprintf("CRON_TZ=UTC %d,%d %d %d * * *", first.Second(), first.Second()+1, first.Minute(), first.Hour())
	stoke.Apply(harness.Manifest("TimeTrigger", "late", "functionref: {name: late}, cron: "+strconv.Quote(cron)) +
		harness.Manifest("TimeTrigger", "missed", "functionref: {name: missed}, deadline: 1s, cron: "+strconv.Quote(cron)))
	before := len(harness.AwaitDeliveries(t, platform, "each", 1))
	stoke.Stop()
	stoketest.Eventually(t, "both are past their deadline", func() bool { return time.Since(first) > 2*time.Second })
	stoke.Launch()

	stoketest.Equal(t, "the firing that is delivered late", dueAt(t, harness.AwaitDeliveries(t, platform, "late", 1)[0]), first.Add(time.Second))
	stoketest.Contains(t, awaitTimer(t, platform, "missed", "has missed", lastRunIs(v1.FiringMissed)).LastRun.Message, "the deadline is 1s")
	seen := map[string]bool{}
	for _, d := range harness.AwaitDeliveries(t, platform, "each", before+3)[before-1:] {
		if seen[d.ID()] {
			t.Errorf("%s was delivered twice", d.ID())
		}
		seen[d.ID()] = true
	}
}
