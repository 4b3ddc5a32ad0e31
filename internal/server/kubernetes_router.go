package server

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/events/async"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/sleep"
)

// passKeyOf returns the key that signs functions' passes, given the routers' own.
func passKeyOf(router peer.Key) []byte { return []byte(router.Derive("passes")) }

func (m *member) router(context.Context) (role, error) {
	key, control, err := m.keyAndControl(kube.RouterItem)
	if err != nil {
		return nil, err
	}
	f, err := m.listenFront()
	if err != nil {
		return nil, err
	}
	// The tokens are the first thing that the pool says.
	tokens, linked := &token.Set{}, make(chan struct{})
	heard := sync.OnceFunc(func() { close(linked) })
	dispatcher := m.newDispatcher(m.view, dispatch.Options{
		Connect: m.connector(key, control), Confirm: kube.Confirm, Store: async.Remote(m.Kubernetes.ControlAddress, key.Client(control)),
		OnGrants: func(grants []token.Grant) {
			tokens.Replace(grants)
			heard()
		},
	})
	f.wire(m.view, dispatcher, tokens, passKeyOf(key))

	return func(ctx context.Context, ready func()) error {
		defer f.close()
		if err := m.view.AwaitSynced(ctx); err != nil {
			return err
		}
		report := meter.Sender(m.Kubernetes.ControlAddress, key.Client(control))
		defer start(dispatcher.Run, func(ctx context.Context) { dispatcher.Meter.Run(ctx, report) })()
		// A router that has never been lent a slot could only queue. Staying unready
		// keeps a rolling restart from replacing those that have some.
		select {
		case <-linked:
		case <-ctx.Done():
			return ctx.Err()
		}
		ready()
		return m.route(ctx, f)
	}, nil
}

// connector links to the control role, and logs each change between success and failure.
func (m *member) connector(key peer.Key, control string) func(context.Context, []pool.Loan) (pool.Link, error) {
	config, failing := key.Client(control), false
	return func(ctx context.Context, held []pool.Loan) (pool.Link, error) {
		l, err := link.Dial(ctx, m.Kubernetes.ControlAddress, config, held)
		if err == nil {
			m.Log.Info("linked to the pool", "loans", len(held))
		} else if !failing && ctx.Err() == nil {
			m.Log.Warn("cannot reach the pool; serving from the slots at hand", "error", err)
		}
		failing = err != nil
		return l, err
	}
}

// route serves until ctx ends. Then it goes on for a while, since Services take
// time to drop a pod, and closes each connection after its next answer. Closing
// one while it is idle would fail a request that was just being sent.
func (m *member) route(ctx context.Context, f front) error {
	var leaving atomic.Bool
	endpoints, serving := errgroup.WithContext(ctx)
	for _, e := range []*endpoint{f.public, f.internal} {
		handler := e.server.Handler
		e.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if leaving.Load() && r.Header["Upgrade"] == nil {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		})
		endpoints.Go(e.serve)
	}
	<-serving.Done()

	m.Log.Info("draining")
	leaving.Store(true)
	sleep.For(context.WithoutCancel(ctx), m.Kubernetes.ShutdownDelay)
	deadline, cancel := m.draining()
	defer cancel()
	f.public.drain(deadline)
	f.internal.drain(deadline)
	return endpoints.Wait()
}
