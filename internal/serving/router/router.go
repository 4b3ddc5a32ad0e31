// Package router is the front door: it finds the route for an HTTP request and
// hands the request to dispatch. It also decides which routes may be served.
package router

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/dispatch"
)

// A Router serves the admitted routes to the public.
type Router struct {
	table      table
	dispatcher *dispatch.Dispatcher
	tokens     *token.Set
	version    string
}

// New returns a router that follows the view's routes.
func New(view *store.View, dispatcher *dispatch.Dispatcher, tokens *token.Set, version string) *Router {
	r := &Router{table: table{byKey: map[store.Key]*route{}}, dispatcher: dispatcher, tokens: tokens, version: version}
	view.Routes.OnChange(r.routeChanged)
	return r
}

// routeChanged leaves a changed route as it was until the change has been judged.
func (r *Router) routeChanged(old, t *v1.HTTPTrigger) {
	if t == nil {
		r.table.remove(store.KeyOf(old))
		return
	}
	switch admitted := condition.Of(t, v1.ConditionAdmitted); {
	case admitted.IsFalse():
		r.table.remove(store.KeyOf(t))
	case admitted.IsTrue():
		if rt, err := compile(t); err == nil {
			r.table.put(rt)
		}
	}
}

func (r *Router) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	path := pathpattern.Of(req)
	if path.Reserved() {
		r.serveReserved(w, path)
		return
	}
	if method := preflightMethod(req); method != "" {
		if rt := r.table.find(req.Host, method, path).best; rt != nil && rt.spec.CORS != nil {
			answerPreflight(w, req, rt)
			return
		}
	}

	found := r.table.find(req.Host, req.Method, path)
	rt := found.best
	if rt == nil {
		serveUnrouted(w, req, found.allowed)
		return
	}
	if rt.spec.CORS != nil {
		if preflightMethod(req) != "" {
			w.WriteHeader(http.StatusForbidden) // the route does not take that method
			return
		}
		allowOrigin(w, req, rt.spec.CORS)
	}
	bearer, refusal := r.admit(req, rt)
	if refusal != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
		refusal.Write(w, false)
		return
	}

	call := dispatch.To(rt.key.Namespace, rt.callee())
	call.Route, call.Path, call.Params, call.Token, call.Mode = rt.key.Name, "/", found.params, bearer, rt.mode
	if call.Caller = rt.caller; bearer != "" {
		call.Caller = dispatch.TokenCaller(bearer)
	}
	if rt.spec.KeepPrefix && rt.pattern.IsPrefix() {
		call.Prefix, call.Path = path.After(0)
	} else if rt.pattern.IsPrefix() {
		call.Prefix, call.Path = path.After(rt.pattern.Len())
	}
	r.dispatcher.Serve(w, req, call)
}

// admit returns the name of a request's token, if its route requires one.
func (r *Router) admit(req *http.Request, rt *route) (string, *failure.Error) {
	if !rt.spec.RequireToken {
		return "", nil
	}
	t, err := r.tokens.Identify(req)
	if err != nil {
		return "", failure.Unauthorized.New("this route needs a bearer token, and %v", err)
	} else if !token.Reaches(t, rt.key.Namespace) || t.Access == v1.AccessRead {
		return "", failure.Forbidden.New("the token may not call this route")
	}
	return t.Name, nil
}

func (r *Router) serveReserved(w http.ResponseWriter, path pathpattern.Path) {
	switch path.Segments[0] {
	case "router-healthz", "readyz":
		w.WriteHeader(http.StatusOK)
	case "_version":
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{"version": r.version})
	default:
		failure.RouteNotFound.New("no route matches this request").Write(w, false)
	}
}

func serveUnrouted(w http.ResponseWriter, req *http.Request, allowed []string) {
	switch {
	case len(allowed) > 0:
		slices.Sort(allowed)
		w.Header().Set("Allow", strings.Join(slices.Compact(allowed), ", "))
		failure.MethodNotAllowed.New("the route does not take %s", req.Method).Write(w, false)
	case req.URL.Path == "/" && (req.Method == http.MethodGet || req.Method == http.MethodHead):
		w.WriteHeader(http.StatusOK) // load balancers probe here
	default:
		failure.RouteNotFound.New("no route matches this request").Write(w, false)
	}
}
