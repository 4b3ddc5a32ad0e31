// Package server wires the core to a backend, and runs it. Nothing else knows
// which backend is in use.
package server

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/apiserver"
	"github.com/stokefn/stoke/internal/builder"
	"github.com/stokefn/stoke/internal/datadir"
	"github.com/stokefn/stoke/internal/dispatch"
	"github.com/stokefn/stoke/internal/local"
	"github.com/stokefn/stoke/internal/local/supervisor"
	"github.com/stokefn/stoke/internal/logs"
	"github.com/stokefn/stoke/internal/pool"
	"github.com/stokefn/stoke/internal/reconcile"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/router"
	"github.com/stokefn/stoke/internal/store"
)

// shutdownGrace bounds functions' shutdown handlers once requests have drained.
const shutdownGrace = 10 * time.Second

// Init takes over the process if a server started it as a helper. A program
// that calls [Run] calls Init before anything else.
func Init() { supervisor.Main() }

// A server is the parts of the platform, in one process.
type server struct {
	Config
	public, api, internal *endpoint

	backend    *local.Backend
	driver     *local.Driver
	view       *store.View
	recorder   *logs.Recorder
	pool       *pool.Pool
	dispatcher *dispatch.Dispatcher
	router     *router.Router
	private    *router.Private
	releases   *release.Controller
	// controllers run once the view has synced.
	controllers []func(context.Context)
}

// Run serves until ctx ends, and then drains. It calls ready once it answers.
func Run(ctx context.Context, config Config, ready func(datadir.Contact)) (err error) {
	if runtime.GOOS == "windows" {
		return errors.New("the server runs on Linux and macOS; from Windows, reach one with --server and --token")
	}
	s := &server{Config: config}
	if s.backend, err = local.Open(ctx, s.DataDir, s.Limits); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.backend.Close()) }()
	if err := datadir.Unpublish(s.DataDir); err != nil {
		return err
	}

	if s.public, err = listen("listen", s.Listen, s.Log); err != nil {
		return err
	}
	defer s.public.close()
	if s.api, err = listen("api-listen", s.APIListen, s.Log); err != nil {
		return err
	}
	defer s.api.close()
	if s.internal, err = listen("internal-listen", s.InternalListen, s.Log); err != nil {
		return err
	}
	defer s.internal.close()

	if err := s.wire(); err != nil {
		return err
	}
	// Deferred calls stop the parts in the reverse of this order, so instances
	// stop while their slots can still come back and their output be stored.
	defer start(s.recorder.Run)()
	defer func() { err = errors.Join(err, s.driver.Close()) }()
	defer start(func(ctx context.Context) { s.view.Run(ctx, s.Log) })()
	synced := s.view.AwaitSynced(ctx) == nil
	defer start(s.dispatcher.Run)()
	defer start(s.pool.Run)()
	defer start(s.controllers...)()
	if !synced {
		return nil
	}
	return s.serve(ctx, ready)
}

// start runs tasks until the function that it returns is called, which waits for them.
func start(tasks ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for _, task := range tasks {
		wg.Go(func() { task(ctx) })
	}
	return func() {
		cancel()
		wg.Wait()
	}
}

func (s *server) wire() (err error) {
	s.view = store.NewView(s.backend.Store)
	s.recorder = logs.NewRecorder(s.backend.Logs, s.Limits, s.Log)
	if s.driver, err = s.backend.NewDriver(local.DriverOptions{Recorder: s.recorder, Variables: s.variables}); err != nil {
		return err
	}
	s.pool = pool.New(s.driver, s.view, pool.Options{
		MaxStarting:   2 * runtime.GOMAXPROCS(0),
		MaxInstances:  s.MaxInstances,
		ShrinkAfter:   s.PoolShrinkAfter,
		ShutdownGrace: shutdownGrace,
		Note:          s.recorder.Note,
		Log:           s.Log,
	})
	s.dispatcher = dispatch.New(s.view, dispatch.Options{
		Connect:     func(_ context.Context, held []pool.Loan) (pool.Link, error) { return s.pool.Connect(held), nil },
		Confirm:     s.driver.Confirm,
		DialTimeout: s.DialTimeout,
		KeepAlive:   s.KeepAlive,
		Retries:     s.Retries,
		Limits:      s.Limits,
	})
	s.router = router.New(s.view, s.dispatcher, Version())
	s.private = &router.Private{View: s.view, Dispatcher: s.dispatcher, Key: []byte(rand.Text())}
	s.releases = release.New(s.view, s.pool, local.CheckFunction, s.Log)
	s.controllers = []func(context.Context){
		s.releases.Run,
		builder.New(s.view, s.backend.Blobs, s.Limits, s.Log).Run,
		router.NewAdmission(s.view, s.pool.Sync, s.Log).Run,
		s.logPruner(),
	}
	return nil
}

// variables tells a namespace's functions where the routers are.
func (s *server) variables(namespace string) map[string]string {
	return map[string]string{
		"STOKE_ROUTER_URL":   s.public.url(),
		"STOKE_INTERNAL_URL": s.internal.url() + "/" + s.private.Pass(namespace),
	}
}

// logPruner returns a controller that deletes the logs of deleted functions.
func (s *server) logPruner() func(context.Context) {
	loop := reconcile.NewLoop(s.Log, func(ctx context.Context, _ store.Key) error {
		return s.recorder.Prune(ctx, func() sets.Set[types.UID] {
			existing := sets.New[types.UID]()
			for fn := range s.view.Functions.All() {
				existing.Insert(fn.UID)
			}
			return existing
		})
	})
	loop.Add(store.Key{})
	s.view.Functions.OnChange(func(_, fn *v1.Function) {
		if fn == nil {
			loop.AddAfter(time.Minute, store.Key{}) // its instances may have more to say as they stop
		}
	})
	return func(ctx context.Context) { loop.Run(ctx, 1) }
}

func (s *server) apiHandler(serving context.Context, token string) http.Handler {
	return (&apiserver.API{
		Token:      token,
		Info:       v1.ServerInfo{Version: Version(), Router: s.public.url()},
		Limits:     s.Limits,
		Log:        s.Log,
		Store:      s.backend.Store,
		Blobs:      s.backend.Blobs,
		Logs:       s.recorder,
		Dispatcher: s.dispatcher,
		Instances:  s.pool.Instances,
		Load:       s.releases.Load,
		Sync:       s.pool.Sync,
		Ignored:    local.Ignored,
		Serving:    serving,
	}).Handler()
}

// serve answers requests until ctx ends or an endpoint fails, and then drains.
func (s *server) serve(ctx context.Context, ready func(datadir.Contact)) error {
	token, err := datadir.Token(s.DataDir)
	if err != nil {
		return err
	}
	endpoints, serving := errgroup.WithContext(ctx)
	endpoints.Go(func() error { return s.public.serve(s.router) })
	endpoints.Go(func() error { return s.internal.serve(s.private) })
	endpoints.Go(func() error { return s.api.serve(s.apiHandler(serving, token)) })

	contact := datadir.Contact{API: s.api.url(), Router: s.public.url(), Token: token}
	if err = datadir.Publish(s.DataDir, contact); err == nil {
		s.Log.Info("serving", "router", contact.Router, "api", contact.API, "data", s.DataDir, "version", Version())
		s.Log.Info("functions run as this user, with no sandbox")
		ready(contact)
		<-serving.Done()
	}

	s.Log.Info("draining")
	err = errors.Join(err, datadir.Unpublish(s.DataDir))
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.DrainTimeout)
	defer cancel()
	var wg sync.WaitGroup
	wg.Go(func() { s.public.drain(deadline) })
	wg.Go(func() { s.api.drain(deadline) })
	wg.Wait()
	s.internal.drain(deadline) // last, since requests in flight may call other functions
	return errors.Join(err, endpoints.Wait())
}
