// Package apiserver is the REST API: Kubernetes' conventions for resources,
// and Stoke's own verbs beside them. It keeps no state of its own.
package apiserver

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/events/mq"
	"github.com/stokefn/stoke/internal/events/timer"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// An API is what the handlers work with.
type API struct {
	Tokens *token.Registry
	// Unconfined is set if functions can reach the server, so that a namespace is no bound.
	Unconfined bool
	Info       v1.ServerInfo
	Limits     limit.Set
	Log        *slog.Logger

	Store      store.Store
	Blobs      blob.Store
	Logs       *logs.Recorder
	Dispatcher *dispatch.Dispatcher
	Courier    *trigger.Courier
	Timers     *timer.Controller
	Topics     *mq.Controller
	Releases   *release.Controller
	Metrics    *metrics.Ledger

	// Instances lists the live runtimes of a namespace, or with none of all.
	Instances func(namespace string) []v1.Instance
	// Rebuild has a package built again.
	Rebuild func(ctx context.Context, pkg store.Key) error
	// Uploaded is told of each archive that has been.
	Uploaded func(ctx context.Context, namespace, sum string)
	// Sync returns once every router has reached a mark.
	Sync func(ctx context.Context, mark store.Mark) error
	// Ignored maps the fields that the backend does not act on to whether an object sets them.
	Ignored func(v1.Object) map[string]bool
	// Checks says how each part of the platform fares.
	Checks func(context.Context) []v1.Check
	// Serving ends when the server begins to drain, and watches end with it.
	Serving context.Context
}

// A handler returns an error only before it has begun to answer.
type handler func(http.ResponseWriter, *http.Request) error

// Handler returns the API's routes.
func (a *API) Handler() http.Handler {
	const (
		namespace = "/namespaces/{namespace}"
		verbs     = "/apis/stoke/v1"
		function  = verbs + namespace + "/functions/{name}"
	)
	mux := http.NewServeMux()
	for _, root := range []string{kind.Function.Root(), kind.Secret.Root()} {
		for pattern, handle := range map[string]handler{
			"GET " + root + "/{kind}":                       a.list,
			"GET " + root + namespace + "/{kind}":           a.list,
			"POST " + root + namespace + "/{kind}":          a.create,
			"GET " + root + namespace + "/{kind}/{name}":    a.get,
			"PUT " + root + namespace + "/{kind}/{name}":    a.replace,
			"DELETE " + root + namespace + "/{kind}/{name}": a.delete,
			root + namespace + "/{kind}":                    methodNotAllowed,
			root + namespace + "/{kind}/{name}":             methodNotAllowed,
		} {
			mux.Handle(pattern, a.guard(handle))
		}
	}
	for pattern, handle := range map[string]handler{
		"GET " + verbs + "/tokens":           unlimited(a.listTokens),
		"POST " + verbs + "/tokens":          unlimited(a.createToken),
		"DELETE " + verbs + "/tokens/{name}": unlimited(a.revokeToken),

		"GET " + verbs + "/schedule":                             a.schedule,
		"POST " + verbs + namespace + "/timetriggers/{name}/run": a.runTimer,
		"POST " + verbs + namespace + "/topics/{name}":           a.publish,
		"GET " + verbs + namespace + "/topics/{name}":            a.peek,
		"GET " + verbs + namespace + "/deadletters":              a.listLetters,
		"GET " + verbs + namespace + "/deadletters/{id}":         a.getLetter,
		"POST " + verbs + namespace + "/deadletters/redrive":     deliberate(a.redriveLetters),
		"DELETE " + verbs + namespace + "/deadletters":           deliberate(a.purgeLetters),

		"GET /metrics":                        a.metrics,
		"GET " + verbs + "/stats":             a.stats,
		"GET " + verbs + namespace + "/stats": a.stats,
		"POST " + function + "/rollback":      a.rollback,
		"POST " + function + "/publish":       a.publishVersion,

		"GET " + verbs + "/instances":                            a.instances,
		"GET " + verbs + "/checks":                               a.checks,
		"GET " + verbs + "/info":                                 a.info,
		"GET " + verbs + namespace + "/archives":                 a.listArchives,
		"POST " + verbs + namespace + "/archives":                a.uploadArchive,
		"GET " + verbs + namespace + "/archives/{id}":            a.downloadArchive,
		"DELETE " + verbs + namespace + "/archives/{id}":         a.deleteArchive,
		"GET " + verbs + namespace + "/instances":                a.instances,
		"POST " + verbs + namespace + "/packages/{name}/rebuild": a.rebuild,
		"GET " + function + "/logs":                              a.logs,
		"POST " + function + "/load":                             a.load,
		function + "/invoke":                                     a.invoke,
		function + "/invoke/":                                    a.invoke,
		"/":                                                      notFound,
	} {
		mux.Handle(pattern, a.guard(handle))
	}
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if a.Serving.Err() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return mux
}

// guard checks what every request needs, and reports a handler's error.
func (a *API) guard(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		bearer, err := a.admit(r)
		if err == nil {
			err = handle(w, r.WithContext(context.WithValue(r.Context(), bearerKey{}, bearer)))
		}
		if err == nil || r.Context().Err() != nil {
			return
		}
		status := statusOf(err)
		switch status.Code {
		case http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", "Bearer")
		case http.StatusInternalServerError:
			if !errors.As(err, new(*apierrors.StatusError)) {
				a.Log.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", err)
			}
		}
		writeJSON(w, int(status.Code), status)
	}
}

// whileServing returns the context for a request that has no end of its own. That
// ends soon after the request's token does.
func (a *API) whileServing(r *http.Request) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	go func() {
		defer cancel()
		for tick := time.Tick(time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-a.Serving.Done():
				return
			case <-tick:
				if _, err := a.Tokens.Identify(r); err != nil {
					return
				}
			}
		}
	}()
	return ctx, cancel
}

func keyOf(r *http.Request) store.Key {
	return store.Key{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

// isSet reports whether a query parameter is true.
func isSet(r *http.Request, name string) bool {
	value := r.URL.Query().Get(name)
	return value == "true" || value == "1"
}
