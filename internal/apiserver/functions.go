package apiserver

import (
	"errors"
	"net/http"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/serving/dispatch"
)

// invokeDepth counts the segments of an invoke URL that are not the function's.
const invokeDepth = 8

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
	writeItems(w, slices.DeleteFunc(a.Instances(scopeOf(r)), func(in v1.Instance) bool {
		return (function != "" && in.Function != function) || (environment != "" && in.Environment != environment)
	}))
	return nil
}

func (a *API) load(w http.ResponseWriter, r *http.Request) error {
	err := a.Releases.Load(r.Context(), keyOf(r))
	if f, ok := errors.AsType[*failure.Error](err); ok {
		return refusal(int32(f.Status), v1.ReasonLoadFailed, "%v", f)
	} else if err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *API) rollback(w http.ResponseWriter, r *http.Request) error {
	fn, err := a.Releases.Rollback(r.Context(), keyOf(r), r.URL.Query().Get("to"))
	if err == nil {
		writeJSON(w, http.StatusOK, fn)
	}
	return err
}

func (a *API) publishVersion(w http.ResponseWriter, r *http.Request) error {
	version, err := a.Releases.Publish(r.Context(), keyOf(r), r.URL.Query().Get("description"))
	if err == nil {
		writeJSON(w, http.StatusOK, version)
	}
	return err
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
	call.Trusted, call.Caller = true, dispatch.TokenCaller(bearerOf(r).Name)

	// The function must not see the API's token. Its own travels under another name.
	r = dispatch.Rewrite(r, call.Path)
	r.Header = r.Header.Clone()
	r.Header["Authorization"] = r.Header["X-Stoke-Authorization"]
	a.Dispatcher.Serve(w, r, call)
	return nil
}
