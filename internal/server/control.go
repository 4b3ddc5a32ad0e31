package server

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/apiserver"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/console"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/watch"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/router"
	"github.com/stokefn/stoke/internal/storage/blob"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// shutdownGrace bounds functions' shutdown handlers once requests have drained.
const shutdownGrace = 10 * time.Second

// A backend is what the control role stands on.
type backend struct {
	view     *store.View
	blobs    blob.Store
	recorder *logs.Recorder
	driver   pool.Driver
	runner   builder.Runner
	// watchable is what watch triggers watch.
	watchable watch.Source
	// link joins the control role's own dispatcher to the pool, and confirm is described in dispatch.Options.
	link    func(*pool.Pool, []pool.Loan) *pool.Session
	confirm func(ctx context.Context, instance string, address pool.Address) error
	// maxStarting is described in pool.Options.
	maxStarting int
	// memory is described there too.
	memory int64
	// unconfined is described in apiserver.API.
	unconfined bool
	// checkFunction says why a function cannot run here.
	checkFunction func(*v1.Function) error
	// ignored is described in apiserver.API.
	ignored func(v1.Object) map[string]bool
	// checks reports on what only this backend has.
	checks func() []v1.Check
}

// control is the role that decides: the pool, the controllers, the triggers and the API.
type control struct {
	*Config
	backend
	pool       *pool.Pool
	dispatcher *dispatch.Dispatcher
	ledger     *metrics.Ledger
	events     events
	releases   *release.Controller
	packages   *builder.Controller
	// controllers run once the view has synced.
	controllers []func(context.Context)
}

// newControl must be called before the view runs.
func newControl(config *Config, b backend) *control {
	c := &control{Config: config, backend: b}
	c.ledger = metrics.NewLedger(metrics.Sources{
		View:      b.view,
		Instances: func(namespace string) []v1.Instance { return c.pool.Instances(namespace) },
		Queued:    func() (map[event.Owner]int64, int64) { return c.events.courier.Queue.Depths() },
	})
	c.pool = pool.New(b.driver, b.view, pool.Options{
		MaxStarting:   b.maxStarting,
		MaxInstances:  c.MaxInstances,
		Memory:        b.memory,
		ShrinkAfter:   c.PoolShrinkAfter,
		ShutdownGrace: shutdownGrace,
		Note:          b.recorder.Note,
		ColdStart:     c.ledger.ColdStart,
		Unfetched:     func(version *v1.FunctionVersion) { c.packages.Mend(version) },
		Log:           c.Log,
	})
	c.dispatcher = c.newDispatcher(b.view, dispatch.Options{
		Connect: func(_ context.Context, held []pool.Loan) (pool.Link, error) { return b.link(c.pool, held), nil },
		Confirm: b.confirm,
		Store: func(ctx context.Context, e *event.Event, key string) (string, error) {
			return c.events.calls.Store(ctx, e, key)
		},
	})
	c.events = c.newEvents()
	c.releases = release.New(b.view, c.pool, c.ledger, b.checkFunction, c.Log)
	c.packages = builder.New(builder.Options{
		View: b.view, Blobs: b.blobs, Runner: b.runner, Limits: c.Limits, Timeout: c.BuildTimeout, Variables: c.BuildVariables, Log: c.Log,
	})
	c.controllers = []func(context.Context){
		c.releases.Run,
		release.NewAliases(b.view, c.pool.Sync, c.Log).Run,
		release.NewCanaries(b.view, c.ledger, c.Log).Run,
		c.ledger.Run,
		c.meter,
		c.packages.Run,
		(&builder.Sweeper{View: b.view, Blobs: b.blobs, Grace: c.ArchiveGrace, Log: c.Log}).Run,
		router.NewAdmission(b.view, c.pool.Sync, c.Log).Run,
		c.logPruner(),
	}
	return c
}

// meter hands the counts of this role's own dispatcher to the ledger.
func (c *control) meter(ctx context.Context) {
	c.dispatcher.Meter.Run(ctx, func(batch []meter.Tally) error {
		c.ledger.Add(batch)
		return nil
	})
}

// logPruner returns a controller that deletes the logs of deleted functions.
func (c *control) logPruner() func(context.Context) {
	loop := reconcile.NewLoop(c.Log, func(ctx context.Context, _ store.Key) error {
		return c.recorder.Prune(ctx, func() sets.Set[types.UID] {
			existing := sets.New[types.UID]()
			for fn := range c.view.Functions.All() {
				existing.Insert(fn.UID)
			}
			return existing
		})
	})
	loop.Add(store.Key{})
	c.view.Functions.OnChange(func(_, fn *v1.Function) {
		if fn == nil {
			loop.AddAfter(time.Minute, store.Key{}) // its instances may have more to say as they stop
		}
	})
	return func(ctx context.Context) { loop.Run(ctx, 1) }
}

// api returns the API, whose watches end with serving, and the console.
func (c *control) api(serving context.Context, tokens *token.Registry, routerURL string) http.Handler {
	return console.Beside((&apiserver.API{
		Tokens:     tokens,
		Unconfined: c.unconfined,
		Info:       v1.ServerInfo{Version: Version(), Backend: c.Backend, Router: routerURL},
		Limits:     c.Limits,
		Log:        c.Log,
		Store:      c.view.Store(),
		Blobs:      c.blobs,
		Logs:       c.recorder,
		Dispatcher: c.dispatcher,
		Courier:    c.events.courier,
		Timers:     c.events.timers,
		Topics:     c.events.topics,
		Instances:  c.pool.Instances,
		Releases:   c.releases,
		Metrics:    c.ledger,
		Rebuild:    c.packages.Rebuild,
		Uploaded:   c.packages.Uploaded,
		Sync:       c.sync,
		Ignored:    c.ignored,
		Checks:     c.check,
		Serving:    serving,
	}).Handler())
}

// sync lets the pool act on a change first, so that routers hear what came of that too.
func (c *control) sync(ctx context.Context, mark store.Mark) error {
	if err := c.view.Await(ctx, mark); err != nil {
		return err
	}
	return c.pool.Sync(ctx, mark)
}

func (c *control) check(ctx context.Context) []v1.Check {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, _, storeErr := c.view.Store().List(ctx, kind.Environment, "")
	_, blobsErr := c.blobs.Namespaces(ctx)
	checks := []v1.Check{condition.Check("resources", "can be read", storeErr), condition.Check("archives", "can be read", blobsErr), c.checkQueue(ctx), c.checkLogs(ctx)}
	checks = append(checks, condition.Check("disk", "can be written", datadir.CheckRoom(c.DataDir)))
	return append(checks, c.checks()...)
}
