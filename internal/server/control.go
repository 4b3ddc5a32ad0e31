package server

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/apiserver"
	"github.com/stokefn/stoke/internal/apiserver/functionapi"
	"github.com/stokefn/stoke/internal/apiserver/ignored"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/console"
	"github.com/stokefn/stoke/internal/events/watch"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/release/rollout"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/keyspace"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/proxy"
	"github.com/stokefn/stoke/internal/serving/router"
	"github.com/stokefn/stoke/internal/storage/blob"
	"github.com/stokefn/stoke/internal/storage/database"
	"github.com/stokefn/stoke/internal/storage/state"
	"github.com/stokefn/stoke/internal/storage/volume"
)

// ControlConfig holds the settings of the pool and of builds.
type ControlConfig struct {
	MaxInstances    int
	PoolShrinkAfter time.Duration
	ArchiveGrace    time.Duration
	BuildTimeout    time.Duration
	BuildVariables  map[string]string
}

func (c *ControlConfig) addFlags(flags *pflag.FlagSet) {
	flags.IntVar(&c.MaxInstances, "max-instances", 256,
		"how many instances all functions share; a function still gets its first instance, or its --minscale")
	flags.DurationVar(&c.PoolShrinkAfter, "pool-shrink-after", 15*time.Second, "how long after a burst a warm pool returns to its normal size")
	flags.DurationVar(&c.ArchiveGrace, "archive-grace", 24*time.Hour, "how long an archive that nothing refers to is kept; 0 keeps it for ever")
	flags.DurationVar(&c.BuildTimeout, "build-timeout", 15*time.Minute, "how long a build may take")
	flags.Func("build-env", "a `KEY=VALUE` variable for every build, such as a registry or a proxy (repeatable)", pairSetter(&c.BuildVariables))
}

func (c *ControlConfig) validate() error {
	if c.BuildTimeout <= 0 || c.MaxInstances < 0 || c.ArchiveGrace < 0 {
		return errors.New("--build-timeout must be positive, and --max-instances and --archive-grace must not be negative")
	}
	return nil
}

// shutdownGrace is how long functions' shutdown handlers may take, once requests have drained.
const shutdownGrace = 10 * time.Second

// backendParts are the components and facts that a backend gives to the control role.
type backendParts struct {
	view        *store.View
	blobs       blob.Store
	database    *database.DB
	volumes     volume.Store
	recorder    *logs.Recorder
	driver      pool.Driver
	buildRunner builder.Runner
	watchSource watch.Source
	api         *endpoint
	// routerURL is where users reach the router.
	routerURL string

	// connectPool links the control role's own dispatcher to the pool.
	connectPool func(*pool.Pool, []link.Loan) *pool.Session
	// confirmAddress is described at [proxy.Proxy.ConfirmAddress].
	confirmAddress func(ctx context.Context, instance string, address link.Address) error
	// maxStarting and maxMemory become MaxStarting and MaxMemory of [pool.Options].
	maxStarting int
	maxMemory   int64
	// availableMemory is nil if the backend suspends no instances.
	availableMemory func() (bytes int64, isKnown bool)
	// unsandboxed is described at [apiserver.API].
	unsandboxed bool
	// backendWarnings, if set, returns further warnings about an object.
	backendWarnings func(v1.Object) []string
	// ignoredFields returns the fields that the backend ignores, each with whether an object sets that field.
	ignoredFields func(v1.Object) map[string]bool
	// functionKey signs the tokens that functions are given. It must stay the same for as long as an instance may run.
	functionKey []byte
	// routeKey must stay the same across restarts.
	routeKey admission.RouteKey
	// checkFunction returns an error if a function cannot run on the backend.
	checkFunction func(*v1.Function) error
	// backendChecks reports the health of the parts that only this backend has.
	backendChecks func() []v1.Check
}

// control is the role that runs the pool, the controllers, the triggers and the API.
type control struct {
	*Config
	backendParts
	pool        *pool.Pool
	proxy       *proxy.Proxy
	metrics     *metrics.Aggregator
	events      *events
	keyspaces   *keyspace.Registry
	functionAPI *functionapi.API
	functions   *release.Controller
	releases    *rollout.Controller
	packages    *builder.Controller
	// controllers run while this process is the leader.
	controllers []func(context.Context)
}

// newControl creates the control role's parts. Call it before the view runs, because the parts register handlers with the view.
func newControl(config *Config, parts backendParts) *control {
	c := &control{Config: config, backendParts: parts}
	// Some parts refer to parts that are created after them, so those references are closures.
	c.metrics = metrics.NewAggregator(metrics.Sources{
		View:      c.view,
		Instances: func(namespace string) []v1.Instance { return c.pool.Instances(namespace) },
		Queued:    func() ([]metrics.Backlog, int64) { return c.events.backlogs() },
		Workflows: func(namespace string) []v1.WorkflowSummary { return c.events.workflows.Workflows(namespace) },
	})
	c.keyspaces = keyspace.NewRegistry(c.view, state.New(c.database, c.Limits), c.functionKey, c.Log)
	c.pool = pool.New(c.driver, c.view, pool.Options{
		MaxStarting:     c.maxStarting,
		MaxInstances:    c.Control.MaxInstances,
		MaxMemory:       c.maxMemory,
		ShrinkAfter:     c.Control.PoolShrinkAfter,
		ShutdownGrace:   shutdownGrace,
		StateToken:      c.keyspaces.TokenFile,
		LogLine:         c.recorder.LogPlatform,
		OnColdStart:     c.metrics.RecordColdStart,
		OnWakeUp:        c.metrics.RecordWakeUp,
		AvailableMemory: c.availableMemory,
		OnFetchFailed:   func(version *v1.FunctionVersion) { c.packages.Repair(version) },
		Log:             c.Log,
	})
	c.proxy = c.newProxy(c.view, dispatch.Options{
		Connect: func(_ context.Context, held []link.Loan) (link.Pool, error) { return c.connectPool(c.pool, held), nil },
	})
	c.events = c.newEvents()
	c.proxy.ConfirmAddress = c.confirmAddress
	c.proxy.StoreCall = c.events.calls.Accept
	c.functionAPI = functionapi.New(c.keyspaces, c.events.topics, c.events.workflows, c.Limits, c.Log)

	c.functions = release.New(c.view, c.pool, c.metrics, c.checkFunction, c.Log)
	c.functions.CountHeldEvents = c.events.deliverer.Queue.CountHeld
	c.functions.IsNeededByRuns = c.events.workflows.NeedsVersion
	c.functions.CountRunning = c.events.workflows.CountRunning
	c.packages = builder.New(builder.Options{
		View:      c.view,
		Blobs:     c.blobs,
		Runner:    c.buildRunner,
		Limits:    c.Limits,
		Timeout:   c.Control.BuildTimeout,
		Variables: c.Control.BuildVariables,
		Log:       c.Log,
	})
	c.releases = rollout.New(rollout.Options{
		View:           c.view,
		Blobs:          c.blobs,
		Pool:           c.pool,
		Functions:      c.functions,
		Keyspaces:      c.keyspaces,
		RouteKey:       c.routeKey,
		Limits:         c.Limits,
		Rebuild:        c.packages.Rebuild,
		CheckSupported: c.checkFunction,
		Warnings:       c.warnings,
		Log:            c.Log,
	})
	archiveSweeper := &builder.Sweeper{
		View:             c.view,
		Blobs:            c.blobs,
		Grace:            c.Control.ArchiveGrace,
		NeededByReleases: c.releases.NeededArchives,
		Log:              c.Log,
	}
	c.controllers = []func(context.Context){
		c.functions.Run,
		c.releases.Run,
		c.keyspaces.Run,
		release.NewAliases(c.view, c.pool.Sync, c.Log).Run,
		release.NewCanaries(c.view, c.metrics, c.Log).Run,
		c.metrics.Run,
		c.aggregateOwnCounts,
		c.packages.Run,
		archiveSweeper.Run,
		router.NewAdmission(c.view, c.routeKey, c.pool.Sync, c.Log).Run,
		c.newLogPruner(),
	}
	return c
}

// warnings returns what a user who writes an object should know, such as the fields that have no effect.
func (c *control) warnings(obj v1.Object) []string {
	warnings := ignored.Warnings(obj, c.ignoredFields(obj))
	if c.backendWarnings != nil {
		warnings = append(warnings, c.backendWarnings(obj)...)
	}
	return warnings
}

// aggregateOwnCounts passes the request counts of this process's proxy to the aggregator, until ctx ends.
func (c *control) aggregateOwnCounts(ctx context.Context) {
	c.proxy.Meter.Run(ctx, func(batch []meter.KeyedCounts) error {
		c.metrics.Add(batch)
		return nil
	})
}

// mountAPI makes the API's endpoint serve the API and the console. Watches and followed logs end with ctx.
func (c *control) mountAPI(ctx context.Context, tokens *token.Registry) {
	api := &apiserver.API{
		Tokens:            tokens,
		Unsandboxed:       c.unsandboxed,
		Info:              v1.ServerInfo{Version: Version(), Backend: c.Backend, Router: c.routerURL},
		Limits:            c.Limits,
		Log:               c.Log,
		Store:             c.view.Store(),
		View:              c.view,
		Blobs:             c.blobs,
		Volumes:           c.volumes,
		Logs:              c.recorder,
		Proxy:             c.proxy,
		TempDir:           c.DataDir,
		Database:          c.database,
		Keyspaces:         c.keyspaces,
		Deliverer:         c.events.deliverer,
		Timers:            c.events.timers,
		Topics:            c.events.topics,
		Workflows:         c.events.workflows,
		Instances:         c.pool.Instances,
		Functions:         c.functions,
		Releases:          c.releases,
		RouteKey:          c.routeKey,
		Metrics:           c.metrics,
		Rebuild:           c.packages.Rebuild,
		OnArchiveUploaded: c.packages.OnUploaded,
		SyncRouters:       c.syncRouters,
		Warnings:          c.warnings,
		Checks:            c.checkHealth,
		Serving:           ctx,
	}
	c.api.setHandler(console.Mount(api.Handler()))
}

// syncRouters waits until every router has seen a write.
// It first waits for the pool to see the write, so that the routers also get the recalls that the write causes.
func (c *control) syncRouters(ctx context.Context, mark store.Mark) error {
	if err := c.view.Await(ctx, mark); err != nil {
		return err
	}
	return c.pool.Sync(ctx, mark)
}
