package apiserver

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/dispatch"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/kind"
	"github.com/stokefn/stoke/internal/logs"
	"github.com/stokefn/stoke/internal/pathpattern"
)

const (
	defaultTail, maxTail = 20, 100_000
	// invokeDepth counts the segments of an invoke URL that are not the function's.
	invokeDepth = 8
)

func (a *API) info(w http.ResponseWriter, r *http.Request) error {
	info := a.Info
	info.Token = bearerOf(r)
	writeJSON(w, http.StatusOK, info)
	return nil
}

func (a *API) checks(w http.ResponseWriter, r *http.Request) error {
	writeItems(w, a.Checks(r.Context()))
	return nil
}

func (a *API) instances(w http.ResponseWriter, r *http.Request) error {
	function, environment := r.URL.Query().Get("function"), r.URL.Query().Get("environment")
	writeItems(w, slices.DeleteFunc(a.Instances(r.PathValue("namespace")), func(in v1.Instance) bool {
		return (function != "" && in.Function != function) || (environment != "" && in.Environment != environment)
	}))
	return nil
}

func (a *API) load(w http.ResponseWriter, r *http.Request) error {
	err := a.Load(r.Context(), keyOf(r))
	if f, ok := errors.AsType[*failure.Error](err); ok {
		return refusal(int32(f.Status), v1.ReasonLoadFailed, "%v", f)
	} else if err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *API) rebuild(w http.ResponseWriter, r *http.Request) error {
	if err := a.Rebuild(r.Context(), keyOf(r)); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// invoke calls a function for its owner, who is shown why it failed.
func (a *API) invoke(w http.ResponseWriter, r *http.Request) error {
	if t := bearerOf(r); t.Access != v1.AccessFull {
		return forbidden(t, "is read-only, and a function may do anything")
	}
	call := dispatch.Target(r.PathValue("namespace"), r.PathValue("name"))
	_, call.Path = pathpattern.Of(r).After(invokeDepth)
	call.Trusted = true

	// The function must not see the API's token. Its own travels under another name.
	r = dispatch.Rewrite(r, call.Path)
	r.Header = r.Header.Clone()
	r.Header["Authorization"] = r.Header["X-Stoke-Authorization"]
	a.Dispatcher.Serve(w, r, call)
	return nil
}

func (a *API) logs(w http.ResponseWriter, r *http.Request) error {
	fn, err := a.Store.Get(r.Context(), kind.Function, keyOf(r))
	if err != nil {
		return err
	}
	query := logs.Query{Function: fn.GetUID(), Instance: r.URL.Query().Get("instance"), Limit: defaultTail}
	if tail := r.URL.Query().Get("tail"); tail != "" {
		if query.Limit, err = strconv.Atoi(tail); err != nil || query.Limit < 0 || query.Limit > maxTail {
			return apierrors.NewBadRequest(fmt.Sprintf("the number of log lines must be between 0 and %d, not %s", maxTail, tail))
		}
	}

	ctx, cancel := a.whileServing(r)
	defer cancel()
	out, begun := startStream(w), false
	for page, err := range a.Logs.Tail(ctx, query, isSet(r, "follow")) {
		if err != nil && !begun {
			return err
		}
		entries := make([]any, len(page))
		for i := range page {
			entries[i] = page[i].LogEntry
		}
		if begun = true; !out.send(entries...) {
			break
		}
	}
	return nil
}
