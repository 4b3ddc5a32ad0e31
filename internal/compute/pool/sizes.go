package pool

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Some runtimes must be told their memory limit as they start. A function with a limit of its own cannot
// use the environment's warm runtimes then. So each such limit gets a sized reserve, of one warm runtime.

// mostSizes bounds an environment's sized reserves. Functions with other limits start a runtime when they need one.
const mostSizes = 8

func memoryLimitOf(spec *v1.FunctionSpec) int64 { return spec.Resources.Limits.Memory().Value() }

// sizedKey names a sized reserve. No environment has an @ in its name.
func sizedKey(environment store.Key, spec *v1.FunctionSpec) store.Key {
	return store.Key{Namespace: environment.Namespace, Name: fmt.Sprint(environment.Name, "@", memoryLimitOf(spec))}
}

// reserveForLocked returns the reserve that a version's runtimes come from, or nil.
func (p *Pool) reserveForLocked(version *v1.FunctionVersion) *reserve {
	key, spec := kind.EnvironmentOf(version), &version.Spec.Snapshot
	if memoryLimitOf(spec) > 0 {
		if sized := p.reserves[sizedKey(key, spec)]; sized != nil {
			return sized
		}
	}
	return p.reserveLocked(key)
}

// resizeLocked gives an environment the sized reserves that its functions need, and closes its others.
// The environment's own reserve is nil if it has been deleted.
func (p *Pool) resizeLocked(key store.Key, base *reserve) {
	wanted := p.wantedSizes(key, base)
	for name, r := range p.reserves {
		if r.base != nil && store.KeyOf(r.env) == key && (r.base != base || wanted[name] == nil) {
			r.closeLocked()
			delete(p.reserves, name)
		}
	}
	for name, env := range wanted {
		if p.reserves[name] == nil {
			p.reserves[name] = p.newReserve(env, nil)
			p.reserves[name].base = base
			p.reserves[name].balanceLocked()
		}
	}
}

// wantedSizes returns a copy of the environment for each memory limit that needs a reserve, by that reserve's key.
func (p *Pool) wantedSizes(key store.Key, base *reserve) map[store.Key]*v1.Environment {
	wanted := map[store.Key]*v1.Environment{}
	if base == nil || base.unusable != nil {
		return wanted
	}
	byLimit := map[int64]*v1.Function{}
	for _, user := range p.view.Functions.Using(kind.Environment, key) {
		fn := p.view.Functions.Get(user)
		if fn == nil || memoryLimitOf(&fn.Spec) == 0 {
			continue
		}
		// Choose by name, so that every call gives the same result.
		if other := byLimit[memoryLimitOf(&fn.Spec)]; other == nil || fn.Name < other.Name {
			byLimit[memoryLimitOf(&fn.Spec)] = fn
		}
	}
	for _, memory := range slices.Sorted(maps.Keys(byLimit)) {
		fn := byLimit[memory]
		env := base.env.DeepCopy()
		env.Spec.Resources.Limits = corev1.ResourceList{}
		maps.Copy(env.Spec.Resources.Limits, base.env.Spec.Resources.Limits)
		env.Spec.Resources.Limits[corev1.ResourceMemory] = *fn.Spec.Resources.Limits.Memory()
		version := &v1.FunctionVersion{Spec: v1.FunctionVersionSpec{Snapshot: fn.Spec}}
		if len(wanted) < mostSizes && !p.driver.Fits(base.env, version) && p.driver.Fits(env, version) {
			wanted[sizedKey(key, &fn.Spec)] = env
		}
	}
	return wanted
}
