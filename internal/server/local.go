package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/backend/local"
	"github.com/stokefn/stoke/internal/backend/local/firewall"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/events/watch"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// A machine is the whole platform in one process.
type machine struct {
	*control
	front
	apiEndpoint *endpoint
	tokens      *token.Registry
	ownToken    string
}

func runLocal(ctx context.Context, config *Config, ready func(datadir.Contact)) (err error) {
	watchKinds, err := config.Events.ownKinds()
	if err != nil {
		return err
	}
	data, err := local.Open(ctx, config.DataDir, config.Limits)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, data.Close()) }()
	if err := datadir.Unpublish(config.DataDir); err != nil {
		return err
	}

	var m machine
	if m.front, err = config.listenFront(); err != nil {
		return err
	}
	defer m.close()
	if m.apiEndpoint, err = config.listen("api-listen", config.APIListen, config.otherConnections()); err != nil {
		return err
	}
	defer m.apiEndpoint.close()
	if err := errors.Join(m.public.protect(config.TLS, "", config.Log), m.apiEndpoint.protect(config.APITLS, "api-", config.Log)); err != nil {
		return err
	}
	if err := m.public.listenForFunctions(); err != nil {
		return err
	}
	if m.ownToken, err = datadir.Token(config.DataDir); err != nil {
		return err
	}
	if m.tokens, err = token.Open(ctx, data.Tokens(), m.ownToken, func([]token.Grant) {}); err != nil {
		return err
	}

	recorder, closeLogs, err := config.openLogs(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeLogs()) }()

	view, passKey := store.NewView(data.Store), []byte(rand.Text())
	driver, err := data.NewDriver(local.DriverOptions{
		Recorder: recorder, Variables: variables(m.public.url(), m.internal.url(), passKey),
		Sandbox: config.Sandbox, Readable: config.SandboxRead, Hidden: []string{config.TLS.Key, config.APITLS.Key, config.Events.Brokers.Dir},
		Firewall: m.firewallRules(config), AllowedFor: allowedLocal(view),
		BuildCache: config.CacheDir, BuildVariables: config.BuildVariables,
	})
	if err != nil {
		return err
	}
	m.control = newControl(config, backend{
		view: view, blobs: data.Blobs, recorder: recorder, driver: driver, runner: driver,
		watchable: watch.OwnKinds(data.Store, watchKinds), link: (*pool.Pool).Connect, confirm: driver.Confirm,
		maxStarting:   2 * runtime.GOMAXPROCS(0),
		checkFunction: local.CheckFunction,
		ignored:       local.Ignored,
		checks:        driver.Checks,
		memory:        config.Limits.Memory.Max,
		unconfined:    !driver.Confines(),
	})
	m.wire(view, m.dispatcher, &m.tokens.Set, passKey)

	// Deferred calls stop the parts in the reverse of this order, so instances
	// stop while their slots can still come back and their output be stored.
	defer m.events.close()
	defer start(recorder.Run)()
	defer func() { err = errors.Join(err, driver.Close()) }()
	defer start(func(ctx context.Context) { view.Run(ctx, config.Log) })()
	synced := view.AwaitSynced(ctx) == nil
	defer start(m.dispatcher.Run)()
	defer start(m.pool.Run)()
	defer start(m.controllers...)()
	if !synced {
		return nil
	}
	return m.serve(ctx, ready)
}

// firewallRules returns what every sandbox may reach on this machine. A function's connections to the router
// go to a listener of their own, since they would otherwise come from the same address as a trusted proxy's.
func (f front) firewallRules(config *Config) firewall.Rules {
	rules := firewall.Rules{
		All: config.AllowAllLocal, Services: slices.Clone(config.AllowLocal),
		Redirects: []firewall.Redirect{{From: addressOf(f.public.asked()), To: addressOf(f.public.forFunctions)}},
	}
	for _, l := range slices.Concat(f.public.listeners(), f.internal.listeners()) {
		rules.Services = append(rules.Services, v1.LocalService(addressOf(l).String()))
	}
	return rules
}

// allowedLocal returns what looks up a function's own --allow-local. That belongs to no version, so taking it away works at once.
func allowedLocal(view *store.View) func(*v1.FunctionVersion) []v1.LocalService {
	return func(version *v1.FunctionVersion) []v1.LocalService {
		fn := view.Functions.Get(store.Beside(version, version.Spec.FunctionName))
		if fn == nil || fn.UID != version.Spec.FunctionUID {
			return nil
		}
		return fn.Spec.AllowLocal
	}
}

// serve answers requests until ctx ends or an endpoint fails, and then drains.
func (m *machine) serve(ctx context.Context, ready func(datadir.Contact)) error {
	contact := datadir.Contact{API: m.apiEndpoint.url(), SecureAPI: m.apiEndpoint.secureURL(), Router: cmp.Or(m.public.secureURL(), m.public.url()), Token: m.ownToken}
	endpoints, serving := errgroup.WithContext(ctx)
	m.apiEndpoint.server.Handler = m.api(serving, m.tokens, cmp.Or(m.PublicURL, contact.Router))
	endpoints.Go(m.public.serve)
	endpoints.Go(m.internal.serve)
	endpoints.Go(m.apiEndpoint.serve)
	drainEvents := m.events.start()

	m.logWalls()
	err := datadir.Publish(m.DataDir, contact)
	if err == nil {
		m.Log.Info("serving", "router", contact.Router, "api", cmp.Or(contact.SecureAPI, contact.API), "data", m.DataDir, "version", Version())
		ready(contact)
		<-serving.Done()
	}

	m.Log.Info("draining")
	err = errors.Join(err, datadir.Unpublish(m.DataDir))
	deadline, cancel := m.draining()
	defer cancel()
	var wg sync.WaitGroup
	wg.Go(func() { m.public.drain(deadline) })
	wg.Go(func() { m.apiEndpoint.drain(deadline) })
	wg.Go(func() { drainEvents(deadline) })
	wg.Wait()
	m.internal.drain(deadline) // last, since requests in flight may call other functions
	return errors.Join(err, endpoints.Wait())
}

// logWalls says what protects the server, and what does not.
func (m *machine) logWalls() {
	for _, layer := range m.checks() {
		level := slog.LevelInfo
		if layer.Degraded {
			level = slog.LevelWarn
		}
		m.Log.Log(context.Background(), level, "sandbox", "layer", layer.Name, "state", layer.Message)
	}
	if m.apiEndpoint.exposed() {
		m.Log.Warn("the API is open to other machines without TLS, so tokens travel in the clear; give --api-tls-cert and --api-tls-key")
	}
}
