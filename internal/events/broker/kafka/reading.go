package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/stokefn/stoke/internal/events/broker"
)

const (
	// fetchBytes is the most that one fetch brings of a partition, but for a larger batch.
	// A partition is not fetched while more than that waits.
	fetchBytes = 256 << 10
	// sessionTimeout is how long the partitions of a server that was killed stay with it.
	sessionTimeout = 10 * time.Second
	// commitInterval bounds the messages that come again after such a kill.
	commitInterval = 250 * time.Millisecond
)

// A reading is one membership of a group. Each partition's messages are handled one at
// a time, by a goroutine of its own, so a slow one holds up no other.
type reading struct {
	topic  string
	handle broker.Handler
	slots  chan struct{}

	mu         sync.Mutex
	partitions map[int32]*partition
}

type partition struct {
	stop    context.CancelFunc
	stopped chan struct{}
	arrived chan struct{}
	// These are guarded by the reading's mutex.
	records []*kgo.Record
	bytes   int
	paused  bool
}

func (g *group) Run(ctx context.Context, handle broker.Handler) error {
	r := &reading{topic: g.Topic, handle: handle, slots: make(chan struct{}, g.Parallelism), partitions: map[int32]*partition{}}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(g.Topic), kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(time.Second),
		kgo.Balancers(kgo.RangeBalancer(), kgo.RoundRobinBalancer()), // as Fission's consumers have, which may still be in the group
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),            // for a partition that is newer than the group
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxPartitionBytes(fetchBytes), kgo.FetchMaxWait(500 * time.Millisecond), kgo.MetadataMaxAge(time.Minute), kgo.MetadataMinAge(time.Second),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(commitInterval), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsRevoked(func(_ context.Context, client *kgo.Client, revoked map[string][]int32) {
			r.release(client, revoked[g.Topic])
			commit(client)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, client *kgo.Client, lost map[string][]int32) { r.release(client, lost[g.Topic]) }),
	}, g.options...)...)
	if err != nil {
		return err
	}
	defer leave(client)
	defer r.releaseAll(client)

	for ctx.Err() == nil && err == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachPartition(func(p kgo.FetchTopicPartition) { r.add(ctx, client, p.Partition, p.Records) })
		client.AllowRebalance()
		for _, failed := range fetches.Errors() {
			// The client gets over all else by itself.
			if refusal, ok := errors.AsType[*kerr.Error](failed.Err); ok && isFinal(refusal) {
				err = failed.Err
			}
		}
	}
	return err
}

func isFinal(err *kerr.Error) bool {
	return slices.Contains([]*kerr.Error{
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.SaslAuthenticationFailed,
		kerr.InconsistentGroupProtocol, kerr.InvalidSessionTimeout, kerr.InvalidGroupID, kerr.UnknownTopicID,
	}, err)
}

func commit(client *kgo.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), broker.Patience/2)
	defer cancel()
	_ = client.CommitMarkedOffsets(ctx) // if it fails, messages only come again
}

// leave commits, by way of revoking all, and does not wait long for a broker that is away.
func leave(client *kgo.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), broker.Patience)
	defer cancel()
	_ = client.LeaveGroupContext(ctx)
	go client.Close()
}

func (r *reading) add(ctx context.Context, client *kgo.Client, id int32, records []*kgo.Record) {
	if len(records) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.partitions[id]
	if p == nil {
		p = &partition{stopped: make(chan struct{}), arrived: make(chan struct{}, 1)}
		ctx, p.stop = context.WithCancel(ctx)
		r.partitions[id] = p
		go r.work(ctx, client, id, p)
	}
	p.records = append(p.records, records...)
	for _, record := range records {
		p.bytes += weight(record)
	}
	if p.bytes > fetchBytes {
		p.paused = true
		client.PauseFetchPartitions(map[string][]int32{r.topic: {id}})
	}
	select {
	case p.arrived <- struct{}{}:
	default:
	}
}

func weight(record *kgo.Record) int {
	const overhead = 200
	return len(record.Key) + len(record.Value) + overhead
}

// next takes a partition's first record, if it has one.
func (r *reading) next(client *kgo.Client, id int32, p *partition) *kgo.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(p.records) == 0 {
		return nil
	}
	record := p.records[0]
	p.records[0], p.records, p.bytes = nil, p.records[1:], p.bytes-weight(record)
	if p.paused && p.bytes <= fetchBytes {
		p.paused = false
		client.ResumeFetchPartitions(map[string][]int32{r.topic: {id}})
	}
	return record
}

func (r *reading) work(ctx context.Context, client *kgo.Client, id int32, p *partition) {
	defer close(p.stopped)
	for ctx.Err() == nil {
		record := r.next(client, id, p)
		if record == nil {
			select {
			case <-p.arrived:
			case <-ctx.Done():
			}
			continue
		}
		if !record.Attrs.IsControl() && r.deliver(ctx, record) != nil {
			return
		}
		client.MarkCommitRecords(record)
	}
}

func (r *reading) deliver(ctx context.Context, record *kgo.Record) error {
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	m := broker.Message{ID: fmt.Sprint(record.Partition, "-", record.Offset), Topic: record.Topic, Time: record.Timestamp, Key: record.Key, Header: http.Header{}, Body: record.Value}
	for _, h := range record.Headers {
		m.Header[h.Key] = append(m.Header[h.Key], string(h.Value))
	}
	return r.handle(ctx, m)
}

// release returns once some partitions' calls in flight have ended.
func (r *reading) release(client *kgo.Client, ids []int32) {
	var leaving []*partition
	r.mu.Lock()
	for _, id := range ids {
		if p := r.partitions[id]; p != nil {
			p.stop()
			leaving = append(leaving, p)
		}
	}
	r.mu.Unlock()
	for _, p := range leaving {
		<-p.stopped
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		delete(r.partitions, id)
	}
	client.ResumeFetchPartitions(map[string][]int32{r.topic: ids})
}

func (r *reading) releaseAll(client *kgo.Client) {
	r.mu.Lock()
	ids := slices.Collect(maps.Keys(r.partitions))
	r.mu.Unlock()
	r.release(client, ids)
}
