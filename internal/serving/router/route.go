package router

import (
	"cmp"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A route is an HTTPTrigger, compiled. It never changes.
type route struct {
	key     store.Key
	created time.Time
	spec    *v1.HTTPTriggerSpec
	pattern *pathpattern.Pattern
	sole    kind.Callee // unless it has weights
	// mode is the invocation mode that applies, and caller stands for all who call the route without a token.
	mode, caller string
	// named are the methods that the trigger lists, and taken adds those that
	// they imply. Both are empty if it takes all.
	named, taken []string
}

func compile(t *v1.HTTPTrigger) (*route, error) {
	rt := &route{key: store.KeyOf(t), created: t.CreationTimestamp.Time, spec: &t.Spec, named: slices.Clone(t.Spec.Methods)}
	rt.sole = kind.Sole(&t.Spec.FunctionReference)
	rt.mode, rt.caller = t.Spec.Mode(), "route/"+t.Name
	var err error
	if t.Spec.Prefix != "" {
		rt.pattern, err = pathpattern.Prefix(t.Spec.Prefix)
	} else {
		rt.pattern, err = pathpattern.Template(t.Spec.RelativeURL)
	}
	if t.Spec.Method != "" {
		rt.named = append(rt.named, t.Spec.Method)
	}
	rt.taken = slices.Clone(rt.named)
	if slices.Contains(rt.named, http.MethodGet) {
		rt.taken = append(rt.taken, http.MethodHead)
	}
	if len(rt.named) > 0 && t.Spec.CORS != nil {
		rt.taken = append(rt.taken, http.MethodOptions)
	}
	return rt, err
}

func (rt *route) takes(method string) bool {
	return len(rt.taken) == 0 || slices.Contains(rt.taken, method)
}

// servesHost reports whether the route takes requests with a Host header.
func (rt *route) servesHost(host string) bool {
	if rt.spec.Host == "" || strings.EqualFold(host, rt.spec.Host) {
		return true
	}
	name, _, err := net.SplitHostPort(host)
	return err == nil && strings.EqualFold(name, strings.Trim(rt.spec.Host, "[]"))
}

// compare is negative if rt gets a request for method that both routes match.
func (rt *route) compare(other *route, method string) int {
	return cmp.Or(
		cmp.Compare(len(other.spec.Host), len(rt.spec.Host)), // a host with a port, a host, none
		rt.pattern.Compare(other.pattern),
		cmp.Compare(rt.implies(method), other.implies(method)),
		rt.created.Compare(other.created),
		cmp.Compare(rt.key.Namespace, other.key.Namespace),
		cmp.Compare(rt.key.Name, other.key.Name),
	)
}

// implies is 1 if the route takes a method only because another implies it.
func (rt *route) implies(method string) int {
	if len(rt.named) > 0 && !slices.Contains(rt.named, method) {
		return 1
	}
	return 0
}

func (rt *route) samePlace(other *route) bool {
	return rt.spec.Host == other.spec.Host && rt.pattern.Equal(other.pattern)
}

// duplicates reports whether the routes have a host, a path and a method in
// common, so that one of them is pointless.
func (rt *route) duplicates(other *route) bool {
	return rt.samePlace(other) && len(commonMethods(rt.named, other.named)) > 0
}

// takesFrom reports whether rt may get requests that other would get without it.
func (rt *route) takesFrom(other *route) bool {
	if (!rt.servesHost(other.spec.Host) && !other.servesHost(rt.spec.Host)) || !rt.pattern.Overlaps(other.pattern) {
		return false
	}
	return slices.ContainsFunc(commonMethods(rt.taken, other.taken), func(method string) bool { return rt.compare(other, method) < 0 })
}

// commonMethods intersects two lists in which no methods means all.
func commonMethods(a, b []string) []string {
	switch {
	case len(a) == 0 && len(b) == 0:
		return []string{http.MethodGet} // any one will do
	case len(a) == 0:
		return b
	case len(b) == 0:
		return a
	}
	return slices.DeleteFunc(slices.Clone(a), func(method string) bool { return !slices.Contains(b, method) })
}

// callee picks the one for a request.
func (rt *route) callee() kind.Callee {
	ref := &rt.spec.FunctionReference
	if ref.Type == v1.ReferenceByWeights {
		ticket := rand.IntN(100)
		for target, weight := range ref.FunctionWeights {
			if ticket -= weight; ticket < 0 {
				return kind.CalleeOf(target)
			}
		}
	}
	return rt.sole
}
