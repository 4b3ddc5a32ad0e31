package workflow_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/database"
	"github.com/stokefn/stoke/internal/storage/database/databasetest"
)

// These tests use the real clock, since a fake clock cannot wait for PostgreSQL.
func TestRunsOnEachDatabase(t *testing.T) {
	databasetest.Contract(t, map[string]func(*testing.T, databasetest.Opener){
		"one id gives one run":                 testOneIDGivesOneRun,
		"no event is lost while a run pauses":  testNoEventIsLost,
		"lists are filtered and paged":         testLists,
		"deleting every run frees all space":   testSpaceIsFreed,
		"a backup restores runs that can wake": testBackup,
	})
}

func testOneIDGivesOneRun(t *testing.T, open databasetest.Opener) {
	s := newServer(t, open, do("a", 0))
	s.deploy("other", do("b", 0))
	s.boot()
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { s.start("r") })
	}
	callers.Wait()
	stoketest.Equal(t, "output", s.outcome("r"), "a")
	s.start("r")
	stoketest.Equal(t, "attempts", len(s.attemptTimes("r/a")), 1)
	stoketest.Contains(t, fmt.Sprint(s.tryStart("other", "r")), "another run, of workflow w, has the id r")
	stoketest.Contains(t, fmt.Sprint(s.tryStart("w", "a/b")), `"a/b" cannot be a run's id`)
	stoketest.Contains(t, fmt.Sprint(s.tryStart("missing", "")), "workflow missing does not exist")
}

// Each event arrives at about the time at which the run is suspended after the event before.
func testNoEventIsLost(t *testing.T, open databasetest.Opener) {
	var waits []code
	want := ""
	for i := range 40 {
		waits = append(waits, waitFor("next", ""))
		want += fmt.Sprint(" ", i)
	}
	s := newServer(t, open, sequence(waits...))
	s.start("r")
	for i := range waits {
		s.signal("r", "next", fmt.Sprint(i))
		time.Sleep(time.Duration(i) * 100 * time.Microsecond)
	}
	stoketest.Eventually(t, "the end of the run", func() bool { return s.describe("r").Phase == v1.RunSucceeded })
	stoketest.Equal(t, "output", " "+s.outcome("r"), want)
}

func testLists(t *testing.T, open databasetest.Opener) {
	s := newServer(t, open, waitFor("go", ""))
	s.deploy("other", failing("x"))
	s.start("1")
	s.start("2")
	stoketest.Must(t, s.tryStart("other", "3"))
	third := s.await("3")
	s.start("4")

	list := func(filter runstore.Filter) (ids string) {
		for {
			page, err := s.List(t.Context(), filter, 2)
			stoketest.Must(t, err)
			for _, run := range page.Items {
				ids += run.ID
			}
			if page.Cursor == "" {
				return ids
			}
			ids += "|"
			filter.After, _ = strconv.ParseInt(page.Cursor, 10, 64)
		}
	}
	for want, filter := range map[string]runstore.Filter{
		"43|21": {Namespace: "default"},
		"42|1":  {Namespace: "default", Workflow: "w"},
		"3":     {Phase: v1.RunFailed},
		"43":    {Since: third.StartedAt},
		"21":    {Until: third.StartedAt},
		"":      {Namespace: "elsewhere"},
	} {
		stoketest.Equal(t, fmt.Sprintf("runs for %+v", filter), list(filter), want)
	}
}

func testSpaceIsFreed(t *testing.T, open databasetest.Opener) {
	s := newServer(t, open, sequence(waitFor("go", ""), do("a", 0), do("b", 0), failing("c")))
	s.limits.RunsNamespace.Max = 1000
	s.start("r")
	s.signal("r", "go", "")
	stoketest.Contains(t, s.outcome("r"), "Failed")
	stoketest.Contains(t, fmt.Sprint(s.tryStart("w", "refused")), "--max-namespace-runs")

	_, err := s.DeleteEnded(t.Context(), runstore.Filter{})
	stoketest.Must(t, err)
	stoketest.Equal(t, "usage", runstore.Totals(s.DB).Usage, database.Usage{})
	stoketest.Equal(t, "failed runs", len(runstore.CountFailed(s.DB)), 0)
	s.start("accepted")
}

func testBackup(t *testing.T, open databasetest.Opener) {
	code := sequence(do("a", 0), waitFor("first", ""), waitFor("second", ""))
	source := newServer(t, databasetest.SQLite(t), code)
	source.start("r")
	source.signal("r", "second", "kept")
	stoketest.Eventually(t, "the wait", func() bool { return len(source.describe("r").Steps) == 2 })
	var records []*workflow.Record
	stoketest.Must(t, source.DB.Snapshot(t.Context(), func(snapshot database.Reader) error {
		return workflow.Export(snapshot, "", func(record *workflow.Record) error {
			records = append(records, record)
			return nil
		})
	}))

	target := newServer(t, open, code)
	target.boot()
	restore := func(record *workflow.Record) (isStored bool, err error) {
		err = target.DB.Write(t.Context(), func(tx *database.Tx) (err error) {
			isStored, err = target.Restore(tx, record)
			return err
		})
		return isStored, err
	}
	for _, want := range []bool{true, false} {
		isStored, err := restore(records[0])
		stoketest.Must(t, err)
		stoketest.Equal(t, "whether the run is stored", isStored, want)
	}
	target.signal("r", "first", "sent")
	stoketest.Equal(t, "output", target.outcome("r"), "a sent kept")
	stoketest.Equal(t, "attempts after the restore", len(target.attemptTimes("r/a")), 0)

	damaged := &workflow.Record{Namespace: "default", ID: "d", Workflow: "w", Events: []v1.RunEvent{records[0].Events[0], {Type: v1.EventStepSucceeded, Step: 7}}}
	_, err := restore(damaged)
	stoketest.Contains(t, fmt.Sprint(err), "event 2 of the history, StepSucceeded, names a step that is not in progress")
	_, err = target.Get(t.Context(), storetest.Key("d"))
	stoketest.Contains(t, fmt.Sprint(err), "does not exist")
}

// PostgreSQL keeps the plan that it has made for an empty table. With another index, each start would read every run.
func TestPostgreSQLFindsARunByTheIndexOfIDs(t *testing.T) {
	db := databasetest.Postgres(t, stoketest.StartPostgres(t).NewSchema(t))()
	var plan, line string
	rows := db.Query(t.Context(), `EXPLAIN SELECT phase FROM stoke_runs WHERE namespace = 'default' AND id = 'r'`)
	stoketest.Must(t, rows.Each(func() error {
		plan += line
		return nil
	}, &line))
	stoketest.Contains(t, plan, "using stoke_runs_id")
}
