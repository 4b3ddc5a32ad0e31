package server

import (
	"context"

	"github.com/stokefn/stoke/internal/dispatch"
	"github.com/stokefn/stoke/internal/pool"
	"github.com/stokefn/stoke/internal/router"
	"github.com/stokefn/stoke/internal/store"
	"github.com/stokefn/stoke/internal/token"
)

type (
	connector = func(ctx context.Context, held []pool.Loan) (pool.Link, error)
	confirmer = func(ctx context.Context, instance string, address pool.Address) error
)

func (c *Config) newDispatcher(view *store.View, connect connector, confirm confirmer, onGrants func([]token.Grant)) *dispatch.Dispatcher {
	return dispatch.New(view, dispatch.Options{
		Connect:        connect,
		Confirm:        confirm,
		OnGrants:       onGrants,
		TrustedProxies: c.TrustedProxies,
		DialTimeout:    c.DialTimeout,
		KeepAlive:      c.KeepAlive,
		Retries:        c.Retries,
		Limits:         c.Limits,
	})
}

// A front is the router role's two endpoints: one for the public, and one for functions.
type front struct{ public, internal *endpoint }

// listenFront binds the endpoints, which must be closed.
func (c *Config) listenFront() (f front, err error) {
	if f.public, err = listen("listen", c.Listen, c.Log); err != nil {
		return f, err
	}
	if f.internal, err = listen("internal-listen", c.InternalListen, c.Log); err != nil {
		f.public.close()
	}
	return f, err
}

// wire must be called before the view runs.
func (f front) wire(view *store.View, dispatcher *dispatch.Dispatcher, tokens *token.Set, passKey []byte) {
	f.public.server.Handler = router.New(view, dispatcher, tokens, Version())
	f.internal.server.Handler = &router.Private{View: view, Dispatcher: dispatcher, Key: passKey}
}

func (f front) close() {
	f.public.close()
	f.internal.close()
}

// variables returns what tells a namespace's functions where the routers are.
func variables(publicURL, internalURL string, passKey []byte) func(namespace string) map[string]string {
	return func(namespace string) map[string]string {
		return map[string]string{
			"STOKE_ROUTER_URL":   publicURL,
			"STOKE_INTERNAL_URL": internalURL + "/" + router.Pass(passKey, namespace),
		}
	}
}
