package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/stokefn/stoke/internal/events/broker"
)

// A group is a consumer group's place in a topic.
type group struct {
	*conn
	broker.Subscriber
	name  string
	admin *kadm.Client
}

// Subscribe commits a new group's place at once. Left to its first message, a restart
// before that would skip all that had come meanwhile.
func (c *conn) Subscribe(ctx context.Context, s broker.Subscriber) (broker.Subscription, error) {
	g := &group{conn: c, Subscriber: s, name: cmp.Or(c.settings.Get("consumerGroup"), s.UID), admin: kadm.NewClient(c.client)}
	policy := strings.ToLower(cmp.Or(c.settings.Get("offsetResetPolicy"), "latest"))
	if policy != "latest" && policy != "earliest" {
		return nil, fmt.Errorf("offsetResetPolicy: want latest or earliest, not %q", policy)
	}
	if err := c.Check(ctx, s.Topic); err != nil {
		return nil, err
	}
	committed, err := g.committed(ctx)
	if err != nil || len(committed) > 0 || policy == "earliest" {
		return g, err
	}
	ends, err := g.admin.ListCommittedOffsets(ctx, s.Topic)
	if err = cmp.Or(err, ends.Error()); err == nil {
		err = g.admin.CommitAllOffsets(ctx, g.name, ends.Offsets())
	}
	if errors.Is(err, kerr.UnknownMemberID) {
		err = fmt.Errorf("consumer group %s has other members, and no place in topic %s; give the trigger a group of its own", g.name, s.Topic)
	}
	return g, err
}

// committed returns the next offset of each partition that has one.
func (g *group) committed(ctx context.Context) (map[int32]int64, error) {
	fetched, err := g.admin.FetchOffsets(ctx, g.name)
	if err = cmp.Or(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("consumer group %s: %w", g.name, err)
	}
	offsets := map[int32]int64{}
	for partition, o := range fetched[g.Topic] {
		if o.At >= 0 {
			offsets[partition] = o.At
		}
	}
	return offsets, nil
}

func (g *group) Lag(ctx context.Context) (lag int64, err error) {
	committed, err := g.committed(ctx)
	if err != nil {
		return 0, err
	}
	starts, err := g.admin.ListStartOffsets(ctx, g.Topic)
	if err = cmp.Or(err, starts.Error()); err != nil {
		return 0, err
	}
	ends, err := g.admin.ListCommittedOffsets(ctx, g.Topic)
	for partition, end := range ends[g.Topic] {
		lag += max(0, end.Offset-max(committed[partition], starts[g.Topic][partition].Offset))
	}
	return lag, cmp.Or(err, ends.Error())
}
