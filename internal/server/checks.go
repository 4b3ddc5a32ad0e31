package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

const (
	checksTimeout = 10 * time.Second
	// logsCheckTimeout is shorter, so that a log store that does not answer leaves time for the other checks.
	logsCheckTimeout = 3 * time.Second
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
		c.checkQueue(ctx),
		c.checkLogs(ctx),
		condition.HealthCheck("disk", "can be written", datadir.CheckFreeSpace(c.DataDir)),
	}
	return append(checks, c.backendChecks()...)
}

func (c *control) checkLogs(ctx context.Context) v1.Check {
	ctx, cancel := context.WithTimeout(ctx, logsCheckTimeout)
	defer cancel()
	return condition.HealthCheck("logs", "can be read", c.recorder.Check(ctx))
}

func (c *control) checkQueue(ctx context.Context) v1.Check {
	queue := c.events.deliverer.Queue
	if err := queue.CheckEnabled(); err != nil {
		return v1.Check{Name: "queue", Healthy: true, Degraded: true, Message: err.Error()}
	}
	if queue.IsUnused() {
		return condition.HealthCheck("queue", "starts when it is first needed", nil)
	}

	usage, err := queue.Usage(ctx)
	report := fmt.Sprintf("%s and %s, in %s of %s",
		english.Plural(int(usage.Events), "event", ""), english.Plural(int(usage.DeadLetters), "dead letter", ""),
		humanize.IBytes(uint64(usage.Bytes)), &c.Limits.QueueSize)
	if err == nil && usage.Bytes > c.Limits.QueueSize.Max/10*9 {
		err = errors.New("nearly full: " + report)
	}
	check := condition.HealthCheck("queue", report, err)

	if _, err := os.Stat(c.embeddedQueueDir()); err == nil && c.Events.QueueURL != "" {
		check.Degraded = check.Healthy
		check.Message += "; what was queued in " + c.embeddedQueueDir() + " is not read: delete that, or run without --queue-url until it has drained"
	}
	return check
}
