package queue

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stokefn/stoke/internal/events/event"
)

const (
	// patience bounds one request to JetStream.
	patience = 10 * time.Second
	// reconnectWait is the pause between attempts to reach a cluster.
	reconnectWait = 250 * time.Millisecond
	// A record that is larger than a message may be is written in parts, under
	// "part.ID". A message with partsHeader, "ID COUNT", follows and stands for them.
	partsHeader = "Stoke-Parts"
	// headroom is left in each message for its headers.
	headroom = 1 << 10
)

// A shelf is a stream of records of any size. Subjects are given without its prefix.
// All begin with "at.", which keeps wildcards away from the parts.
type shelf struct {
	js           jetstream.JetStream
	stream       jetstream.Stream
	name, prefix string
	// remote says that an acknowledgement can be lost on its way.
	remote bool
}

// A Position is where a record is.
type Position struct {
	// Sequence grows with each record that is written.
	Sequence     uint64
	Size         int
	parts, share string
}

type record struct {
	Position
	subject string
	data    []byte
}

// ErrDamaged marks a record that cannot be read.
var ErrDamaged = errors.New("the record is damaged")

// put returns once JetStream has acknowledged a record.
func (s *shelf) put(ctx context.Context, subject string, data []byte) (Position, error) {
	head, place := &nats.Msg{Subject: s.prefix + "at." + subject, Data: data}, Position{Size: len(data)}
	if most := int(s.js.Conn().MaxPayload()) - headroom; len(data) > most && most > 0 {
		place.parts = event.NewID()
		count := 0
		for part := range slices.Chunk(data, most) {
			if _, err := s.publish(ctx, &nats.Msg{Subject: s.prefix + "part." + place.parts, Data: part}); err != nil {
				_ = s.removeParts(context.WithoutCancel(ctx), place) // they are only litter
				return place, err
			}
			count++
		}
		head.Data, head.Header = nil, nats.Header{partsHeader: {fmt.Sprint(place.parts, " ", count)}}
	}
	var err error
	place.Sequence, err = s.publish(ctx, head)
	return place, err
}

func (s *shelf) publish(ctx context.Context, msg *nats.Msg) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	send := s.js.PublishMsg
	if s.remote {
		send = s.insist
	}
	ack, err := send(ctx, msg)
	if err != nil {
		return 0, plain(err)
	}
	return ack.Sequence, nil
}

// insist repeats a message that got no answer until ctx ends, under an id by which JetStream stores it once.
func (s *shelf) insist(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	options = append(options, jetstream.WithMsgID(event.NewID()))
	first, cancel := context.WithTimeout(ctx, patience/2)
	defer cancel()
	ack, err := s.js.PublishMsg(first, msg, options...)
	for unanswered := first.Err() != nil; unanswered && err != nil; {
		select {
		case <-time.After(reconnectWait):
			ack, err = s.js.PublishMsg(ctx, msg, options...)
		case <-ctx.Done():
			return nil, err
		}
	}
	return ack, err
}

// plain rewords what the library says while it has no connection.
func plain(err error) error {
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return errors.New("the NATS cluster cannot be reached")
	}
	return err
}

// next returns the first record that matches a subject at or after a sequence, or nil.
func (s *shelf) next(ctx context.Context, subject string, from uint64) (*record, error) {
	msg, err := s.message(ctx, "at."+subject, from)
	if msg == nil {
		return nil, err
	}
	r := &record{Position: Position{Sequence: msg.Sequence}, subject: strings.TrimPrefix(msg.Subject, s.prefix+"at."), data: msg.Data}
	id, count, _ := strings.Cut(msg.Header.Get(partsHeader), " ")
	parts, _ := strconv.Atoi(count)
	for r.parts, from = id, 0; parts > 0; parts-- {
		part, err := s.message(ctx, "part."+id, from)
		if err != nil {
			return nil, err
		} else if part == nil {
			r.data = nil // which no reader takes for a record
			break
		}
		r.data, from = append(r.data, part.Data...), part.Sequence+1
	}
	r.Size = len(r.data)
	return r, nil
}

func (s *shelf) message(ctx context.Context, subject string, from uint64) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	msg, err := s.stream.GetMsg(ctx, max(from, 1), jetstream.WithGetMsgSubject(s.prefix+subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, plain(err)
}

// all yields the records that match a subject, oldest first, but for those written meanwhile.
func (s *shelf) all(ctx context.Context, subject string) iter.Seq2[*record, error] {
	return func(yield func(*record, error) bool) {
		state, err := s.state(ctx, "")
		for from := state.FirstSeq; err == nil; {
			var r *record
			if r, err = s.next(ctx, subject, from); err == nil && (r == nil || r.Sequence > state.LastSeq || !yield(r, nil)) {
				return
			} else if err == nil {
				from = r.Sequence + 1
			}
		}
		yield(nil, err)
	}
}

// remove deletes a record, if it is there.
func (s *shelf) remove(ctx context.Context, place Position) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.stream.DeleteMsg(ctx, place.Sequence); err != nil {
		// Versions of the server differ in how they refuse what has gone already.
		if _, absent := s.stream.GetMsg(ctx, place.Sequence); !errors.Is(absent, jetstream.ErrMsgNotFound) {
			return plain(err)
		}
	}
	return s.removeParts(ctx, place)
}

func (s *shelf) removeParts(ctx context.Context, place Position) error {
	if place.parts == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return s.stream.Purge(ctx, jetstream.WithPurgeSubject(s.prefix+"part."+place.parts))
}

// state describes the stream, and counts the messages of each subject that matches one, if it is given.
func (s *shelf) state(ctx context.Context, subject string) (jetstream.StreamState, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := s.js.Stream(ctx, s.name) // of its own, since Info writes to it without a lock
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("stream %s: %w", s.name, plain(err))
	}
	info := stream.CachedInfo()
	if subject != "" {
		if info, err = stream.Info(ctx, jetstream.WithSubjectFilter(s.prefix+subject)); err != nil {
			return jetstream.StreamState{}, err
		}
	}
	return info.State, nil
}

// total returns how many records there are, and their bytes.
func (s *shelf) total(ctx context.Context) (records, bytes int64, err error) {
	state, err := s.state(ctx, "part.*")
	for _, parts := range state.Subjects {
		state.Msgs -= parts
	}
	return int64(state.Msgs), int64(state.Bytes), err
}

// token turns any text into one word of a subject.
func token(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// subjectOf is KIND.NAMESPACE.NAME. Names may have dots, and never have underscores.
func subjectOf(o event.Owner) string {
	return o.Kind + "." + o.Namespace + "." + strings.ReplaceAll(o.Name, ".", "_")
}

func ownerOf(subject string) event.Owner {
	words := append(strings.Split(subject, "."), "", "")
	return event.Owner{Kind: words[0], Namespace: words[1], Name: strings.ReplaceAll(words[2], "_", ".")}
}
