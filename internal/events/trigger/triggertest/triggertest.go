// Package triggertest runs a courier on a real queue, for tests of triggers under testing/synctest.
// Only the function is a stand-in: it records each call, and answers as the test says.
//
// Tests that use it must not be parallel. The queue's NATS server has goroutines and timers
// for the whole process, which two bubbles of testing/synctest cannot share.
package triggertest

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/sleep"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A Server is the part of a server that delivers events. Its store has a function named f, which is ready.
type Server struct {
	Store    store.Store
	Function *Function
	// Limits are those of the queue, from the next call of Start.
	Limits limit.Set
	// View and Courier are replaced by each call of Start.
	View    *store.View
	Courier *trigger.Courier
	// Stop breaks off the calls in flight, and stops all that Start began.
	Stop func()

	t        *testing.T
	queueDir string
}

// New returns a server on an empty store. The server must be started.
func New(t *testing.T, s store.Store) *Server {
	storetest.Create(t, s, &v1.Function{ObjectMeta: storetest.Named("f")})
	storetest.Release(t, s, "f", "f-v1")
	return &Server{Store: s, Function: &Function{}, Limits: limit.Defaults(), t: t, queueDir: filepath.Join(t.TempDir(), "queue")}
}

// Start runs a new view and a new courier, until the test ends or Stop is called.
// It first calls setUp, which makes the controller under test and returns its Run method, or nil if it has none.
func (s *Server) Start(setUp func() (run func(context.Context))) {
	s.View = store.NewView(s.Store)
	courier := trigger.NewCourier(trigger.Options{
		Queue:      queue.New(queue.Options{Name: "stoke", Dir: s.queueDir, Limits: s.Limits, Log: stoketest.Quiet}),
		Dispatcher: s.Function,
		Note:       func(store.Key, string, string) {},
		Count:      func(*event.Event, string) {},
		Log:        stoketest.Quiet,
	})
	s.Courier = courier
	tasks := []func(context.Context){courier.Run}
	if run := setUp(); run != nil {
		tasks = append(tasks, run)
	}
	stopView := storetest.RunView(s.t, s.View)
	stopTasks := stoketest.Background(s.t, tasks...)
	s.Stop = sync.OnceFunc(func() {
		courier.Abandon()
		stopTasks()
		courier.Queue.Close()
		stopView()
	})
	s.t.Cleanup(s.Stop)
	synctest.Wait()
}

// DeadLetters returns the dead letters of the namespace "default", oldest first.
func (s *Server) DeadLetters() []v1.DeadLetter {
	s.t.Helper()
	letters, err := s.Courier.Letters(s.t.Context(), queue.Filter{Namespace: "default"}, 1000, false)
	stoketest.Must(s.t, err)
	return letters
}

// A Call is an attempt to deliver an event.
type Call struct {
	At      time.Time
	ID      string
	Attempt string
	Body    string
}

// An Answer is what a function does with a call. The zero value answers 200 at once.
type Answer struct {
	After  time.Duration
	Status int
	// Failure, if set, is returned in place of a response, as when the function cannot be reached.
	Failure error
}

// A Function is a [trigger.Sender] that records its calls.
type Function struct {
	mu      sync.Mutex
	answers []Answer
	calls   []Call
}

// Answer sets the answers to the next calls, in order. The last answer is then given to every later call.
func (f *Function) Answer(answers ...Answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answers = answers
}

// Calls returns the calls that have begun, in order.
func (f *Function) Calls() []Call {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

// Pauses returns the durations between the beginnings of consecutive calls.
func (f *Function) Pauses() []time.Duration {
	var times []time.Time
	for _, call := range f.Calls() {
		times = append(times, call.At)
	}
	return stoketest.Intervals(times)
}

// Bodies returns the body of each call, in order.
func (f *Function) Bodies() (bodies []string) {
	for _, call := range f.Calls() {
		bodies = append(bodies, call.Body)
	}
	return bodies
}

// Send implements [trigger.Sender].
func (f *Function) Send(ctx, _ context.Context, e *event.Event) (*dispatch.Response, error) {
	answer := f.record(Call{At: time.Now(), ID: e.ID, Attempt: e.Header.Get(event.AttemptHeader), Body: string(e.Body)})
	sleep.For(ctx, answer.After)
	if err := cmp.Or(ctx.Err(), answer.Failure); err != nil {
		return nil, err
	}
	return &dispatch.Response{Status: cmp.Or(answer.Status, http.StatusOK), Header: http.Header{}}, nil
}

// record notes a call, and returns the answer that it gets.
func (f *Function) record(call Call) Answer {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call)
	if len(f.answers) == 0 {
		return Answer{}
	}
	answer := f.answers[0]
	if len(f.answers) > 1 {
		f.answers = f.answers[1:]
	}
	return answer
}
