package console

import (
	"fmt"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// A tone is how much attention something needs. Its name is a class in the style sheet.
type tone int

const (
	idle tone = iota
	good
	busy
	warn
	bad
)

func (t tone) String() string { return [...]string{"idle", "good", "busy", "warn", "bad"}[t] }

// A health is a word for how something fares, and the reason if it is not well.
type health struct {
	Tone           tone
	Label, Message string
}

// Troubled reports whether someone should look at it.
func (h health) Troubled() bool { return h.Tone >= warn }

// recentStats are what health and rates are judged from.
var recentStats = struct{ window, step time.Duration }{15 * time.Minute, time.Minute}

// recent sums the last whole minute and the one that has begun.
func recent(stats v1.Stats, now time.Time) (requests, errors int64, perSecond float64) {
	from := now.Add(-recentStats.step).Truncate(recentStats.step)
	for _, s := range stats.Samples {
		if !s.Time.Before(from) {
			requests, errors = requests+s.Requests, errors+s.Errors
		}
	}
	return requests, errors, float64(requests) / now.Sub(from).Seconds()
}

func alarming(errors, requests int64) bool { return errors > 0 && errors*100 >= requests }

func healthOf(fn *v1.Function, stats v1.Stats, now time.Time) health {
	ready, healthy, canary := condition.Ready(fn), condition.Of(fn, v1.ConditionHealthy), fn.Status.Canary
	requests, errors, _ := recent(stats, now)
	failed := percent(errors, requests) + " of recent calls failed"
	switch {
	case ready.IsFalse() && fn.Status.Version == "":
		return health{bad, "Not ready", ready.Message}
	case healthy.IsFalse():
		return health{bad, "Failing", healthy.Message}
	case errors > 0 && errors*2 >= requests:
		return health{bad, "Failing", failed}
	case ready.Reason == v1.ReasonCanaryFailed:
		return health{warn, "Canary failed", ready.Message}
	case ready.IsFalse() && (ready.Reason == v1.ReasonLoadFailed || ready.Reason == v1.ReasonPackageNotReady):
		return health{warn, "Update failed", ready.Message}
	case ready.IsFalse():
		return health{bad, "Not ready", ready.Message}
	case alarming(errors, requests):
		return health{warn, "Errors", failed}
	case canary != nil && canary.Status == v1.CanaryPending:
		return health{busy, fmt.Sprintf("Canary %d%%", canary.Weight), ready.Message}
	case !ready.IsTrue():
		return health{busy, "Deploying", ready.Message}
	case requests == 0 && stats.Total.Instances == 0:
		return health{idle, "Idle", ""}
	}
	return health{good, "Healthy", ""}
}

func healthOfObject(obj v1.Object) health {
	switch ready := condition.Ready(obj); {
	case ready.IsTrue():
		return health{good, "Ready", ""}
	case ready.IsFalse():
		return health{bad, "Not ready", ready.Message}
	default:
		return health{busy, "Pending", ready.Message}
	}
}
