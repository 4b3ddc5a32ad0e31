// Package apiserver is the REST API: Kubernetes' conventions for resources,
// and Stoke's own verbs beside them. It keeps no state of its own.
package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/blob"
	"github.com/stokefn/stoke/internal/dispatch"
	"github.com/stokefn/stoke/internal/kind"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/logs"
	"github.com/stokefn/stoke/internal/store"
	"github.com/stokefn/stoke/internal/token"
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

	// Instances lists a namespace's live runtimes.
	Instances func(namespace string) []v1.Instance
	// Load gives a function's latest version an instance.
	Load func(ctx context.Context, function store.Key) error
	// Rebuild has a package built again.
	Rebuild func(ctx context.Context, pkg store.Key) error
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

func statusOf(err error) metav1.Status {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case ok:
	case errors.As(err, new(*limit.Exceeded)):
		known = refusal(http.StatusRequestEntityTooLarge, metav1.StatusReasonRequestEntityTooLarge, "%v", err)
	default:
		known = refusal(http.StatusInternalServerError, metav1.StatusReasonInternalError, "%v", err)
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return status
}

func refusal(code int32, reason metav1.StatusReason, format string, args ...any) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, args...),
	}}
}

func notFound(_ http.ResponseWriter, r *http.Request) error {
	return refusal(http.StatusNotFound, metav1.StatusReasonNotFound, "the API has no %s %s", r.Method, r.URL.Path)
}

func methodNotAllowed(_ http.ResponseWriter, r *http.Request) error {
	return refusal(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "%s is not allowed here; use GET, POST, PUT or DELETE", r.Method)
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

// writeItems answers with a list of things that are not resources.
func writeItems[T any](w http.ResponseWriter, items []T) {
	writeJSON(w, http.StatusOK, map[string][]T{"items": append([]T{}, items...)})
}

// A stream answers with one JSON value to a line, each as soon as it is known.
type stream struct {
	encoder *json.Encoder
	client  *http.ResponseController
}

func startStream(w http.ResponseWriter) stream {
	w.Header().Set("Content-Type", "application/json")
	return stream{json.NewEncoder(w), http.NewResponseController(w)}
}

// send writes values and flushes, and reports whether the client is still there.
func (s stream) send(values ...any) bool {
	_ = s.client.SetWriteDeadline(time.Now().Add(time.Minute))
	for _, value := range values {
		if s.encoder.Encode(value) != nil {
			return false
		}
	}
	ok := s.client.Flush() == nil
	_ = s.client.SetWriteDeadline(time.Time{})
	return ok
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
