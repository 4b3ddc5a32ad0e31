package workflow_test

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore/sqlstoretest"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/database/databasetest"
)

// A server is an engine with a real store and a real database, and with fake functions.
type server struct {
	*workflow.Engine
	*fakeFunctions
	t         *testing.T
	store     store.Store
	openDB    databasetest.Opener
	limits    limit.Set
	retention time.Duration
	// drain stops the engine as SIGTERM does, and kill as SIGKILL does.
	drain, kill func()
}

// withServer runs a test with a fake clock. The server's workflow w has some code, and the server is not running yet.
func withServer(t *testing.T, workflowCode code, test func(*testing.T, *server)) {
	synctest.Test(t, func(t *testing.T) { test(t, newServer(t, databasetest.SQLite(t), workflowCode)) })
}

func newServer(t *testing.T, openDB databasetest.Opener, workflowCode code) *server {
	s := &server{
		fakeFunctions: &fakeFunctions{workflows: map[string]code{}, attempts: map[string][]time.Time{}, delivered: map[string]bool{}},
		t:             t,
		store:         sqlstoretest.Open(t),
		openDB:        openDB,
		limits:        limit.Defaults(),
	}
	s.deploy("w", workflowCode)
	t.Cleanup(func() { stoketest.Equal(t, "steps that ran again after their results were stored", s.repeated, nil) })
	return s
}

func (s *server) deploy(name string, workflowCode code) {
	s.setCode(name, workflowCode)
	// The helpers of storetest need a fake clock, which some tests do not have.
	fn, err := s.store.Create(s.t.Context(), &v1.Function{ObjectMeta: storetest.Named(name)})
	stoketest.Must(s.t, err)
	spec := v1.FunctionVersionSpec{FunctionName: name, FunctionUID: fn.GetUID()}
	_, err = s.store.Create(s.t.Context(), &v1.FunctionVersion{ObjectMeta: storetest.Named(name + "-v1"), Spec: spec})
	stoketest.Must(s.t, err)
	fn.(*v1.Function).Status.Version = name + "-v1"
	_, err = s.store.UpdateStatus(s.t.Context(), fn)
	stoketest.Must(s.t, err)
}

func (s *server) setCode(name string, workflowCode code) {
	s.locked(func() { s.workflows[name] = workflowCode })
}

type noObserver struct{}

func (noObserver) RecordAttempt(store.Key, bool)              {}
func (noObserver) RecordRun(store.Key, string, time.Duration) {}

// boot starts a new engine on the server's data.
func (s *server) boot() {
	view := store.NewView(s.store)
	engine := workflow.New(workflow.Options{
		DB:                s.openDB(),
		View:              view,
		Functions:         s.fakeFunctions,
		IsWorkflow:        func(context.Context, *v1.FunctionVersion) (bool, error) { return true, nil },
		OnVersionUnneeded: func(store.Key) {},
		LogLine:           func(*v1.FunctionVersion, string, string) {},
		Observer:          noObserver{},
		Limits:            s.limits,
		Retention:         s.retention,
		Log:               stoketest.DiscardLogger,
	})
	s.Engine = engine
	stopView := stoketest.Background(s.t, func(ctx context.Context) { view.Run(ctx, stoketest.DiscardLogger) })
	stoketest.Must(s.t, view.AwaitSynced(s.t.Context()))
	stopEngine := stoketest.Background(s.t, engine.Run)
	s.drain = sync.OnceFunc(func() {
		stopEngine()
		engine.DB.Close()
		stopView()
	})
	drain := s.drain
	s.kill = func() {
		engine.Abort()
		drain()
	}
	s.t.Cleanup(s.kill)
}

func (s *server) tryStart(name, id string) error {
	_, _, err := s.Start(s.t.Context(), workflow.StartRequest{Namespace: "default", RunRequest: v1.RunRequest{Workflow: name, ID: id}})
	return err
}

// start starts a run of w. It boots the server first if that has not been done.
func (s *server) start(id string) {
	s.t.Helper()
	if s.Engine == nil {
		s.boot()
	}
	stoketest.Must(s.t, s.tryStart("w", id))
}

func (s *server) describe(id string) workflow.Description {
	s.t.Helper()
	run, err := s.Describe(s.t.Context(), storetest.Key(id))
	stoketest.Must(s.t, err)
	return run
}

// await waits for up to a day until a run has ended.
func (s *server) await(id string) v1.Run {
	s.t.Helper()
	waiting, cancel := context.WithTimeout(s.t.Context(), 24*time.Hour)
	defer cancel()
	run, err := s.Await(s.t.Context(), waiting, storetest.Key(id))
	stoketest.Must(s.t, err)
	return run
}

// outcome waits for a run, and returns its output, or else its phase and its error.
func (s *server) outcome(id string) string {
	s.t.Helper()
	return outcomeOf(s.await(id))
}

func outcomeOf(run v1.Run) string {
	var output string
	_ = json.Unmarshal(run.Output, &output)
	switch {
	case run.Error != nil:
		return run.Phase + " " + run.Error.Summary()
	case !run.HasEnded():
		return "still " + run.Message
	}
	return output
}

func (s *server) signal(id, event, data string) {
	s.t.Helper()
	stoketest.Must(s.t, s.Signal(s.t.Context(), storetest.Key(id), event, quoted(data)))
}

func (s *server) retry(id string, options workflow.RetryOptions) {
	s.t.Helper()
	_, err := s.Retry(s.t.Context(), storetest.Key(id), options)
	stoketest.Must(s.t, err)
}

func (s *server) attemptTimes(runAndStep string) (times []time.Time) {
	s.locked(func() { times = s.attempts[runAndStep] })
	return times
}

func (s *server) sessionCounts() (total, open int) {
	s.locked(func() { total, open = s.sessions, s.openSessions })
	return total, open
}
