// Package apiserver is Stoke's REST API. It serves resources by the conventions of the Kubernetes API.
// It also serves operations that only Stoke has, such as invoking a function. It keeps no state.
package apiserver

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/mq"
	"github.com/stokefn/stoke/internal/events/timer"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/release/rollout"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/keyspace"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/proxy"
	"github.com/stokefn/stoke/internal/storage/blob"
	"github.com/stokefn/stoke/internal/storage/database"
	"github.com/stokefn/stoke/internal/storage/volume"
)

// An API holds the parts of the server that the handlers use.
type API struct {
	Tokens *token.Registry
	// Unsandboxed is set if functions run without a sandbox. A function can then reach the server,
	// and so every namespace.
	Unsandboxed bool
	Info        v1.ServerInfo
	Limits      limit.Set
	RouteKey    admission.RouteKey
	// TempDir holds backups while they are sent or received.
	TempDir string
	Log     *slog.Logger

	Store     store.Store
	View      *store.View
	Blobs     blob.Store
	Volumes   volume.Store
	Logs      *logs.Recorder
	Proxy     *proxy.Proxy
	Database  *database.DB
	Keyspaces *keyspace.Registry
	Deliverer *delivery.Deliverer
	Timers    *timer.Controller
	Topics    *mq.Controller
	Workflows *workflow.Engine
	Functions *release.Controller
	Releases  *rollout.Controller
	Metrics   *metrics.Aggregator

	// Instances lists the live runtimes of a namespace. An empty namespace means all namespaces.
	Instances func(namespace string) []v1.Instance
	// Rebuild requests a new build of a package.
	Rebuild func(ctx context.Context, pkg store.Key) error
	// OnArchiveUploaded is called after an uploaded archive has been stored. sum is the archive's SHA-256.
	OnArchiveUploaded func(ctx context.Context, namespace, sum string)
	// SyncRouters waits until every router has seen the write that mark identifies.
	SyncRouters func(ctx context.Context, mark store.Mark) error
	// Warnings returns what a user who writes an object should know, such as the fields that have no effect.
	Warnings func(v1.Object) []string
	// Checks returns the health of each part of the platform.
	Checks func(context.Context) []v1.Check
	// Serving is canceled when the server begins to drain. That ends watches and other long requests.
	Serving context.Context

	// backupID is the ID of every backup that this process takes.
	backupID string
}

// A handler serves one API endpoint. It returns an error only if it has not begun to write the response.
type handler func(http.ResponseWriter, *http.Request) error

// namespacePath is the part of a URL pattern that names a namespace.
const namespacePath = "/namespaces/{namespace}"

// Handler returns an HTTP handler that serves the whole API. Every endpoint needs a token, except /healthz and /readyz.
func (a *API) Handler() http.Handler {
	a.backupID = rand.Text()
	mux := http.NewServeMux()
	register := func(endpoints map[string]handler) {
		for pattern, handle := range endpoints {
			mux.Handle(pattern, a.authorized(handle))
		}
	}
	register(a.resourceEndpoints(kind.Function.APIPath()))
	register(a.resourceEndpoints(kind.Secret.APIPath()))
	register(a.operationEndpoints())
	register(a.volumeEndpoints())
	register(a.runEndpoints())

	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if a.Serving.Err() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return mux
}

// resourceEndpoints returns the handlers for the resources of the API group at root, by URL pattern.
func (a *API) resourceEndpoints(root string) map[string]handler {
	collection := root + namespacePath + "/{kind}"
	object := collection + "/{name}"
	return map[string]handler{
		"GET " + root + "/{kind}": a.listObjects,
		"GET " + collection:       a.listObjects,
		"POST " + collection:      a.createObject,
		"GET " + object:           a.getObject,
		"PUT " + object:           a.replaceObject,
		"DELETE " + object:        a.deleteObject,
		collection:                methodNotAllowed,
		object:                    methodNotAllowed,
	}
}

// operationEndpoints returns the handlers for everything other than reading and writing resources, by URL pattern.
func (a *API) operationEndpoints() map[string]handler {
	const (
		root      = "/apis/stoke/v1"
		namespace = root + namespacePath
		function  = namespace + "/functions/{name}"
	)
	invoke := requireFullAccess("so it cannot call a function, which may change data", a.invokeFunction)
	return map[string]handler{
		"GET " + root + "/tokens":           requireUnlimitedToken(a.listTokens),
		"POST " + root + "/tokens":          requireUnlimitedToken(a.createToken),
		"DELETE " + root + "/tokens/{name}": requireUnlimitedToken(a.revokeToken),

		"GET " + root + "/schedule":                      a.listScheduledTimes,
		"POST " + namespace + "/timetriggers/{name}/run": a.runTimer,
		"POST " + namespace + "/topics/{name}":           a.publishMessage,
		"GET " + namespace + "/topics/{name}":            requireFullAccess("and a message may hold secrets", a.listRecentMessages),
		"GET " + namespace + "/deadletters":              a.listDeadLetters,
		"GET " + namespace + "/deadletters/{id}":         requireFullAccess("and a stored request may hold secrets", a.getDeadLetter),
		"POST " + namespace + "/deadletters/redrive":     requireFilterOrAll(a.redriveDeadLetters),
		"DELETE " + namespace + "/deadletters":           requireFilterOrAll(a.purgeDeadLetters),

		"GET " + root + "/keyspaces":                a.listKeyspaces,
		"GET " + namespace + "/keyspaces":           a.listKeyspaces,
		"DELETE " + namespace + "/keyspaces/{name}": a.purgeKeyspace,
		namespace + "/keyspaces/{name}/keys":        requireFullAccess(dataMayHoldSecrets, a.serveKeys),

		"GET " + root + "/data":             requireFullAccess(dataMayHoldSecrets, a.exportData),
		"GET " + namespace + "/data":        requireFullAccess(dataMayHoldSecrets, a.exportData),
		"POST " + root + "/data/state":      a.restoreState,
		"POST " + namespace + "/data/state": a.restoreState,
		"POST " + root + "/data/queue":      a.restoreQueue,
		"POST " + namespace + "/data/queue": a.restoreQueue,
		"POST " + root + "/data/tokens":     requireUnlimitedToken(a.restoreTokens),

		"GET /metrics":                     a.serveMetrics,
		"GET " + root + "/stats":           a.listStats,
		"GET " + namespace + "/stats":      a.listStats,
		"POST " + function + "/rollback":   a.rollBackFunction,
		"POST " + function + "/publish":    a.publishVersion,
		"GET " + function + "/versions":    a.listVersions,
		"DELETE " + function + "/versions": a.deleteOldVersions,

		previewPattern: a.previewRelease,
		"POST " + namespace + "/releases/{name}/cancel": a.cancelRelease,

		"GET " + root + "/health":                       a.listHealth,
		"GET " + namespace + "/health":                  a.listHealth,
		"GET " + namespace + "/httptriggers/{name}/url": a.getRouteURL,

		"GET " + root + "/instances":                     a.listInstances,
		"GET " + root + "/checks":                        a.listChecks,
		"GET " + root + "/info":                          a.getInfo,
		"GET " + namespace + "/archives":                 a.listArchives,
		"POST " + namespace + "/archives":                a.uploadArchive,
		"GET " + namespace + "/archives/{id}":            a.downloadArchive,
		"DELETE " + namespace + "/archives/{id}":         a.deleteArchive,
		"GET " + namespace + "/instances":                a.listInstances,
		"POST " + namespace + "/packages/{name}/rebuild": a.rebuildPackage,
		"GET " + function + "/logs":                      a.streamLogs,
		"POST " + function + "/load":                     a.loadFunction,
		function + "/invoke":                             invoke,
		function + "/invoke/":                            invoke,
		"/":                                              notFound,
	}
}

// authorized returns an HTTP handler that checks the request's token and then calls handle.
// If either step fails, it writes the error as the response.
func (a *API) authorized(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := a.authorize(r)
		if err == nil {
			ctx := context.WithValue(r.Context(), tokenContextKey{}, caller)
			err = handle(w, r.WithContext(ctx))
		}
		isClientConnected := r.Context().Err() == nil
		if err != nil && isClientConnected {
			a.writeError(w, r, err)
		}
	}
}

// writeError responds with err as a Kubernetes Status object. It also logs err if err is unexpected.
func (a *API) writeError(w http.ResponseWriter, r *http.Request, err error) {
	status := errorStatus(err)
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

// streamContext returns the context for a request that may run indefinitely, such as a watch.
// The context ends when the request ends or the server begins to drain.
// It also ends within about a second after the request's token expires or is revoked.
func (a *API) streamContext(r *http.Request) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	go func() {
		defer cancel()
		tick := time.Tick(time.Second)
		for {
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
