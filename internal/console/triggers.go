package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A trigger is one of any kind, in words.
type trigger struct {
	Kind, Name, Source string
	Health             health
	Facts              []string
}

func loadTriggers(p *functionPage) (any, error) {
	routes, routesErr := users[*v1.HTTPTrigger](p)
	timers, timersErr := users[*v1.TimeTrigger](p)
	queues, queuesErr := users[*v1.MessageQueueTrigger](p)
	watches, watchesErr := users[*v1.KubernetesWatchTrigger](p)
	var all []trigger
	for _, t := range routes {
		all = append(all, describeRoute(t, p.Server.Router))
	}
	for _, t := range timers {
		all = append(all, describeTimer(t))
	}
	for _, t := range queues {
		broker := strings.Replace(t.Spec.MessageQueueType, v1.QueueBuiltIn, "Built-in topic", 1)
		all = append(all, describe("Queue", t, t.Spec.Topic, broker).consuming(t.Status))
	}
	for _, t := range watches {
		all = append(all, describe("Watch", t, t.Spec.Type).consuming(t.Status))
	}
	return all, cmp.Or(routesErr, timersErr, queuesErr, watchesErr)
}

func describe(word string, obj v1.Object, source string, facts ...string) trigger {
	ref := kind.Target(obj)
	if pin := cmp.Or(ref.Version, ref.Alias); pin != "" {
		facts = append(facts, "Pinned to "+pin)
	}
	for _, target := range slices.Sorted(maps.Keys(ref.FunctionWeights)) {
		facts = append(facts, fmt.Sprintf("%d%% to %s", ref.FunctionWeights[target], target))
	}
	return trigger{word, obj.GetName(), source, healthOfObject(obj), facts}
}

func describeRoute(route *v1.HTTPTrigger, router string) trigger {
	s := &route.Spec
	if u, err := url.Parse(router); err == nil && s.Host != "" {
		router = u.Scheme + "://" + s.Host
	}
	methods := slices.Compact(slices.Sorted(slices.Values(strings.Fields(strings.Join(s.Methods, " ") + " " + s.Method))))
	t := describe("Route", route, router+cmp.Or(s.Prefix, s.RelativeURL), cmp.Or(strings.Join(methods, ", "), "Any method"))
	if s.Prefix != "" {
		t.Facts = append(t.Facts, "Paths below it too")
	}
	if s.RequireToken {
		t.Facts = append(t.Facts, "Needs a token")
	}
	if s.InvocationMode == v1.InvokeAsync {
		t.Facts = append(t.Facts, "Asynchronous")
	}
	return t
}

func describeTimer(timer *v1.TimeTrigger) trigger {
	t := describe("Timer", timer, timer.Spec.Cron)
	if next := timer.Status.NextRun; !next.IsZero() {
		t.Facts = append(t.Facts, "Next run "+ago(next.Time))
	}
	if last := timer.Status.LastRun; last != nil {
		t.Facts = append(t.Facts, "Last run "+strings.ToLower(last.Result)+" "+ago(last.Time.Time))
		if last.Result == v1.FiringFailed && t.Health.Tone == good {
			t.Health = health{warn, "Last run failed", last.Message}
		}
	}
	return t
}

func (t trigger) consuming(status v1.ConsumerStatus) trigger {
	if t.Facts = append(t.Facts, count(status.Lag)+" waiting"); status.LastError != "" && t.Health.Message == "" {
		t.Health.Message = "Last error, " + ago(status.LastErrorTime.Time) + ": " + status.LastError
	}
	return t
}
