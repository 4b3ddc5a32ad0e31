package queue

import (
	"bytes"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stokefn/stoke/internal/events/broker/brokertest"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/stoketest"
)

var owner, another = event.Owner{Kind: "TimeTrigger", Namespace: "n", Name: "a.b"}, event.Owner{Kind: "TimeTrigger", Namespace: "n", Name: "a"}

func eventOf(o event.Owner, id string, size int) *event.Event {
	return &event.Event{ID: id, Owner: o, Function: "f", Request: event.Post("text/plain", bytes.Repeat([]byte("x"), size))}
}

// onEach runs a test in process, and on a server. Each call of open is a restart.
func onEach(t *testing.T, test func(t *testing.T, open func(limit.Set) *Queue)) {
	for _, where := range []string{"embedded", "external"} {
		t.Run(where, func(t *testing.T) {
			opts := Options{Name: "stoke", Dir: filepath.Join(t.TempDir(), "queue"), Log: stoketest.DiscardLogger}
			if where == "external" {
				url := brokertest.StartNATS(t, "127.0.0.1").URL
				opts.Dir, opts.Dial = "", func(options ...nats.Option) (*nats.Conn, error) { return nats.Connect(url, options...) }
			}
			q := New(opts)
			t.Cleanup(func() { q.Close() })
			test(t, func(limits limit.Set) *Queue {
				q.Close()
				opts.Limits = limits
				q = New(opts)
				return q
			})
		})
	}
}

func letters(t *testing.T, q *Queue) (ids string) {
	for b, err := range q.DeadLetters(t.Context(), Filter{Namespace: "n"}) {
		stoketest.Must(t, err)
		ids += b.ID
	}
	return ids
}

func TestEventsOfAnySizeOutlastARestartInOrder(t *testing.T) {
	onEach(t, func(t *testing.T, open func(limit.Set) *Queue) {
		sizes := []int{0, 3 << 20, 1}
		q := open(limit.Defaults())
		for _, size := range sizes {
			stoketest.Must(t, q.Put(t.Context(), WithinLimits, eventOf(owner, "mine", size), eventOf(another, "other", 0)))
		}

		q = open(limit.Defaults())
		if owners, err := q.Owners(t.Context()); err != nil || len(owners) != 2 || q.Depth(owner) != 3 {
			t.Fatalf("the owners are %v (%v), and the depth %d", owners, err, q.Depth(owner))
		}
		for _, size := range sizes {
			e, place, err := q.Next(t.Context(), owner, 0)
			if err != nil || e.ID != "mine" || len(e.Body) != size {
				t.Fatalf("no event of %d bytes: %v", size, err)
			}
			stoketest.Must(t, q.Remove(t.Context(), owner, place))
		}
		if usage, err := q.Usage(t.Context()); err != nil || usage.Events != 3 || usage.Bytes > 2000 || q.Depth(owner) != 0 {
			t.Errorf("left are %+v (%v)", usage, err)
		}
	})
}

// A lossyDialer's connection breaks as the first acknowledgement comes.
type lossyDialer struct{ lost atomic.Bool }

type lossyConn struct {
	net.Conn
	*lossyDialer
}

func (d *lossyDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return lossyConn{conn, d}, err
}

func (c lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if bytes.Contains(p[:n], []byte(`"seq":`)) && !c.lost.Swap(true) {
		return 0, net.ErrClosed
	}
	return n, err
}

func TestAnEventWhoseAcknowledgementIsLostIsStoredOnce(t *testing.T) {
	t.Parallel()
	url, dialer := brokertest.StartNATS(t, "127.0.0.1").URL, &lossyDialer{}
	q := New(Options{Name: "stoke", Limits: limit.Defaults(), Dial: func(options ...nats.Option) (*nats.Conn, error) {
		return nats.Connect(url, append(options, nats.SetCustomDialer(dialer))...)
	}})
	defer q.Close()
	stoketest.Must(t, q.Put(t.Context(), WithinLimits, eventOf(owner, "", 0)))
	if usage, err := q.Usage(t.Context()); err != nil || usage.Events != 1 || !dialer.lost.Load() {
		t.Errorf("there are %+v (%v); one was lost: %v", usage, err, dialer.lost.Load())
	}
}

func TestLimitsRefuseAllOrNothingAndLeaveRoomForResults(t *testing.T) {
	onEach(t, func(t *testing.T, open func(limit.Set) *Queue) {
		limits := limit.Defaults()
		limits.Queued.Max = 1
		q := open(limits)
		for _, step := range []struct {
			right LimitMode
			full  bool
		}{{WithinLimits, false}, {WithinLimits, true}, {UpToTwiceLimits, false}, {UpToTwiceLimits, true}, {IgnoreLimits, false}} {
			before := q.Depth(another)
			err := q.Put(t.Context(), step.right, eventOf(another, "", 0), eventOf(owner, "", 0))
			if errors.Is(err, ErrFull) != step.full || (q.Depth(another) == before) != step.full {
				t.Fatalf("%+v: got %v, and the depth went from %d to %d", step, err, before, q.Depth(another))
			}
		}
	})
}

func TestOnlySpareLettersGiveWay(t *testing.T) {
	onEach(t, func(t *testing.T, open func(limit.Set) *Queue) {
		limits := limit.Defaults()
		limits.QueueSize.Max = 35_000
		q := open(limits)
		for _, id := range []string{"A", "b", "c"} {
			stoketest.Must(t, q.PutDeadLetter(t.Context(), &event.DeadLetter{Event: *eventOf(owner, id, 10_000)}, id != "A", WithinLimits))
		}
		for _, want := range []string{"Ac", "A"} {
			if stoketest.Must(t, q.Put(t.Context(), WithinLimits, eventOf(owner, "", 10_000))); letters(t, q) != want {
				t.Errorf("the letters are %s, want %s", letters(t, q), want)
			}
		}
		if err := q.Put(t.Context(), WithinLimits, eventOf(owner, "", 10_000)); !errors.Is(err, ErrFull) || letters(t, q) != "A" {
			t.Errorf("got %v, and the letters %s", err, letters(t, q))
		}
	})
}

func TestOneFunctionCannotFillTheQueue(t *testing.T) {
	onEach(t, func(t *testing.T, open func(limit.Set) *Queue) {
		limits := limit.Defaults()
		limits.QueueShare.Max = 25_000
		stoketest.Must(t, open(limits).PutDeadLetter(t.Context(), &event.DeadLetter{Event: *eventOf(owner, "dead", 10_000)}, false, WithinLimits))
		q, others := open(limits), eventOf(owner, "", 10_000)
		stoketest.Must(t, q.Put(t.Context(), WithinLimits, eventOf(another, "", 10_000)))
		if err := q.Put(t.Context(), WithinLimits, eventOf(owner, "", 10_000)); err == nil || !strings.Contains(err.Error(), "--max-queue-share") {
			t.Errorf("got %v", err)
		}
		others.Function = "g"
		stoketest.Must(t, q.Put(t.Context(), WithinLimits, others))

		for b, err := range q.DeadLetters(t.Context(), Filter{Namespace: "n"}) {
			stoketest.Must(t, err)
			stoketest.Must(t, q.DeleteDeadLetter(t.Context(), b))
		}
		_, place, err := q.Next(t.Context(), another, 0)
		stoketest.Must(t, errors.Join(err, q.Remove(t.Context(), another, place)))
		stoketest.Must(t, q.Put(t.Context(), WithinLimits, eventOf(owner, "", 24_000)))
	})
}

func TestStreamsThatAreNewerOrAnothersAreRefused(t *testing.T) {
	for description, want := range map[string]string{"Stoke's queue, format 2": "use the newer version", "orders": "is not Stoke's"} {
		onEach(t, func(t *testing.T, open func(limit.Set) *Queue) {
			s, err := open(limit.Defaults()).open(t.Context())
			stoketest.Must(t, err)
			config := s.dead.stream.CachedInfo().Config
			config.Description = description
			_, err = s.dead.js.UpdateStream(t.Context(), config)
			stoketest.Must(t, err)
			if err := open(limit.Defaults()).Put(t.Context(), WithinLimits, eventOf(owner, "", 0)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestTheEmbeddedServerOpensNoPort(t *testing.T) {
	sockets := func() (n int) {
		links, err := filepath.Glob("/proc/self/fd/*")
		if err != nil || len(links) == 0 {
			t.Skip("/proc is missing")
		}
		for _, link := range links {
			if target, _ := os.Readlink(link); strings.HasPrefix(target, "socket:") {
				n++
			}
		}
		return n
	}
	before, q := sockets(), New(Options{Name: "stoke", Dir: t.TempDir(), Limits: limit.Defaults(), Log: stoketest.DiscardLogger})
	defer q.Close()
	if stoketest.Must(t, q.Put(t.Context(), WithinLimits, eventOf(owner, "", 0))); sockets() > before {
		t.Errorf("it has opened %d sockets", sockets()-before)
	}
}
