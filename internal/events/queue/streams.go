package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// format is that of the subjects and the records. Each stream's description ends with it.
const (
	format      = 1
	description = "Stoke's queue, format %d"
)

const (
	// DedupWindow is how long a key is remembered, unless mostKeys newer ones come first.
	DedupWindow = 10 * time.Minute
	mostKeys    = 100_000
	// TailLength is how many of a topic's messages can be looked at, within tailBytes for all topics.
	TailLength = 100
	tailBytes  = 32 << 20
)

// streams are an open queue.
type streams struct {
	events, dead, keys, notes, tails *shelf
	close                            func()
	// inherited is the last of the events that were there when it was opened.
	inherited uint64
	// broken is set once the embedded server must be started again.
	broken atomic.Bool
}

func openStreams(ctx context.Context, opts *Options) (*streams, error) {
	s := &streams{}
	conn, stop, err := connect(opts, &s.broken)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	s.close = stop
	for _, each := range []struct {
		shelf  **shelf
		name   string
		config jetstream.StreamConfig
	}{
		{&s.events, "events", jetstream.StreamConfig{}},
		{&s.dead, "dead", jetstream.StreamConfig{}},
		{&s.notes, "notes", jetstream.StreamConfig{}},
		{&s.keys, "keys", jetstream.StreamConfig{MaxAge: DedupWindow, MaxMsgs: mostKeys}},
		{&s.tails, "tails", jetstream.StreamConfig{MaxMsgsPerSubject: TailLength, MaxBytes: tailBytes}},
	} {
		if err == nil {
			*each.shelf, err = openShelf(ctx, js, opts, each.name, each.config)
		}
	}
	if errors.Is(err, nats.ErrNoResponders) {
		err = errors.New("the NATS server does not have JetStream enabled for this account")
	}
	if err != nil {
		stop()
		return nil, err
	}
	return s, nil
}

func connect(opts *Options, broken *atomic.Bool) (conn *nats.Conn, stop func(), err error) {
	if opts.Dial == nil {
		return embed(opts.Dir, opts.Log, broken)
	}
	// With no buffer, a write fails while the cluster is away, and its caller is told.
	conn, err = opts.Dial(nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.ReconnectBufSize(-1), nats.IgnoreAuthErrorAbort())
	return conn, conn.Close, err
}

// openShelf makes a stream, or takes it as the operator has left it.
func openShelf(ctx context.Context, js jetstream.JetStream, opts *Options, name string, config jetstream.StreamConfig) (*shelf, error) {
	s := &shelf{js: js, prefix: opts.Name + "." + name + ".", remote: opts.Dial != nil}
	config.Name, config.Description = strings.ToUpper(opts.Name+"_"+name), fmt.Sprintf(description, format)
	config.Subjects, config.Storage, config.Replicas = []string{s.prefix + ">"}, jetstream.FileStorage, opts.Replicas
	if js.Conn().ConnectedClusterName() != "" {
		config.Replicas = cmp.Or(config.Replicas, 3)
	}
	var err error
	if s.stream, err = js.Stream(ctx, config.Name); errors.Is(err, jetstream.ErrStreamNotFound) {
		s.stream, err = js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", config.Name, err)
	}
	var found int
	if _, err := fmt.Sscanf(s.stream.CachedInfo().Config.Description, description, &found); err != nil {
		return nil, fmt.Errorf("stream %s is not Stoke's; choose another name with --queue-name", config.Name)
	} else if found > format {
		return nil, fmt.Errorf("stream %s has format %d, and this version of Stoke reads up to %d; use the newer version", config.Name, found, format)
	}
	s.name = config.Name
	return s, nil
}

// IsQueueStream reports whether a stream is part of some installation's queue, which no trigger may use.
func IsQueueStream(config jetstream.StreamConfig) bool {
	return strings.HasPrefix(config.Description, strings.TrimSuffix(description, "%d"))
}
