package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

const (
	checksTimeout = 10 * time.Second
	// storeCheckTimeout is shorter, so that a store that does not answer leaves time for the other checks.
	storeCheckTimeout = 3 * time.Second
)

// checkHealth checks each part of the platform, for 'stoke check' and the console.
func (c *control) checkHealth(ctx context.Context) []v1.Check {
	ctx, cancel := context.WithTimeout(ctx, checksTimeout)
	defer cancel()
	_, _, storeErr := c.view.Store().List(ctx, kind.Environment, "")
	_, blobsErr := c.blobs.Namespaces(ctx)
	checks := []v1.Check{
		condition.HealthCheck("resources", "can be read", storeErr),
		condition.HealthCheck("archives", "can be read", blobsErr),
		c.checkDatabase(ctx),
		c.checkLogs(ctx),
		condition.HealthCheck("disk", "can be written", datadir.CheckFreeSpace(c.DataDir)),
	}
	return slices.Concat(checks, c.checkStoredData(), c.backendChecks())
}

func (c *control) checkLogs(ctx context.Context) v1.Check {
	ctx, cancel := context.WithTimeout(ctx, storeCheckTimeout)
	defer cancel()
	return condition.HealthCheck("logs", "can be read", c.recorder.Check(ctx))
}

// checkDatabase commits a transaction, so it fails if the database is unreachable.
func (c *control) checkDatabase(ctx context.Context) v1.Check {
	ctx, cancel := context.WithTimeout(ctx, storeCheckTimeout)
	defer cancel()
	return condition.HealthCheck("database", c.database.String()+" can be written", c.database.Check(ctx))
}

// checkUsage fails if stored data takes over nine tenths of the limit on all of it, or of the limit on one namespace's.
func checkUsage(name, noun string, usage database.Totals, total, perNamespace limit.Limit) v1.Check {
	report := fmt.Sprintf("%s, in %s of %s", english.Plural(int(usage.Count), noun, ""), humanize.IBytes(uint64(usage.Bytes)), &total)
	var err error
	switch {
	case usage.Bytes > total.Max/10*9:
		err = fmt.Errorf("nearly full: %s (--%s)", report, total.Flag)
	case usage.LargestNamespaceBytes > perNamespace.Max/10*9:
		err = fmt.Errorf("namespace %s has nearly filled its %s (--%s); %s in all", usage.LargestNamespace, &perNamespace, perNamespace.Flag, report)
	}
	return condition.HealthCheck(name, report, err)
}

// checkStoredData reports how full the queue, the dead letters, the state and the workflow runs are.
func (c *control) checkStoredData() []v1.Check {
	limits := c.Limits.WithDerived()
	queued := c.events.deliverer.Queue.Usage()
	deadLetters := checkUsage("dead letters", "dead letter", queued.DeadLetters, limits.DeadLetterSize, limits.DeadLetterNamespace)
	if len(queued.Held) > 0 {
		deadLetters = condition.HealthCheck("dead letters", "", heldEventsError(queued.Held))
	}
	return []v1.Check{
		checkUsage("queue", "event", queued.Events, limits.QueueSize, limits.QueueNamespace),
		deadLetters,
		checkUsage("state", "key", c.keyspaces.State.Totals(), limits.StateSize, limits.StateNamespace),
		checkUsage("workflows", "run", runstore.Totals(c.database), limits.RunsSize, limits.RunsNamespace),
	}
}

func heldEventsError(held map[store.Key]int64) error {
	var total int64
	var worst store.Key
	for function, count := range held {
		total += count
		if count > held[worst] {
			worst = function
		}
	}
	return fmt.Errorf("full, so the queue keeps %s, the most of them for function %s; make room with 'stoke fn dlq redrive' or 'stoke fn dlq purge'",
		english.Plural(int(total), "failed event", ""), worst)
}
