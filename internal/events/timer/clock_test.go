package timer

import (
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/schedule"
	"github.com/stokefn/stoke/internal/stoketest"
)

// The clock of testing/synctest cannot go back, so this test calls advance directly with a series of clock readings.
func TestATimerGoesOnAfterTheClockIsSetBack(t *testing.T) {
	const layout = "02 15:04:05"
	for name, c := range map[string]struct {
		cron         string
		clock, fired []string
	}{
		"a day ahead, and corrected": {
			"* * * * *", []string{"01 10:00:30", "02 10:00:40", "01 10:00:50", "01 10:01:00", "01 10:02:00"},
			[]string{"02 10:00:00", "01 10:01:00", "01 10:02:00"},
		},
		"an interval": {
			"@every 1m", []string{"01 10:00:00", "02 10:00:00", "01 10:00:20", "01 10:01:20"},
			[]string{"02 10:00:00", "01 10:01:20"},
		},
		"a daily run that the jump missed": {
			"0 12 * * *", []string{"01 10:00:00", "02 10:00:00", "01 10:01:00", "01 12:00:00"},
			[]string{"01 12:00:00"},
		},
		"a small step repeats nothing": {
			"*/5 * * * * *", []string{"01 10:00:01", "01 10:00:05", "01 10:00:10", "01 10:00:04", "01 10:00:05", "01 10:00:15"},
			[]string{"01 10:00:05", "01 10:00:10", "01 10:00:15"},
		},
		"a daily run is not repeated": {
			"0 12 * * *", []string{"01 11:00:00", "01 12:00:00", "01 11:30:00", "01 12:00:00", "02 12:00:00"},
			[]string{"01 12:00:00", "02 12:00:00"},
		},
	} {
		timer := &v1.TimeTrigger{Spec: v1.TimeTriggerSpec{Cron: "CRON_TZ=UTC " + c.cron}}
		timer.Default()
		cron, err := schedule.Parse(timer.Spec.Cron)
		stoketest.Must(t, err)
		var fired []string
		for _, text := range c.clock {
			now, err := time.Parse("2006-01-"+layout, "2030-01-"+text)
			stoketest.Must(t, err)
			advance(timer, cron, now, false, func(string) bool { return false })
			for len(timer.Status.Pending) > 0 {
				firing := timer.Status.Pending[0]
				fired = append(fired, firing.Time.UTC().Format(layout))
				finishFiring(&timer.Status, v1.FiringResult{Firing: firing, Result: v1.FiringSucceeded})
			}
		}
		stoketest.Equal(t, name+": the firings", fired, c.fired)
	}
}
