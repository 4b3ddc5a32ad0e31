package server

import (
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/router"
	"github.com/stokefn/stoke/internal/serving/spool"
)

// newDispatcher adds the server's settings to the options that differ by role.
func (c *Config) newDispatcher(view *store.View, opts dispatch.Options) *dispatch.Dispatcher {
	opts.TrustedProxies, opts.DialTimeout, opts.KeepAlive, opts.Retries, opts.Limits = c.TrustedProxies, c.DialTimeout, c.KeepAlive, c.Retries, c.Limits
	opts.Tracer, opts.Disk = c.tracer, &spool.Disk{Dir: c.DataDir, Size: c.Limits.BufferedBodies.Max}
	return dispatch.New(view, opts)
}

// A front is the router role's two endpoints: one for the public, and one for functions.
type front struct{ public, internal *endpoint }

// listenFront binds the endpoints, which must be closed.
func (c *Config) listenFront() (f front, err error) {
	if f.public, err = c.listen("listen", c.Listen, c.publicConnections()); err != nil {
		return f, err
	}
	if f.internal, err = c.listen("internal-listen", c.InternalListen, c.otherConnections()); err != nil {
		f.public.close()
		return f, err
	}
	f.internal.isInternal = true
	return f, nil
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
