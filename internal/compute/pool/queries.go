package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Load waits until a version has a ready instance, and starts an instance if necessary. The error is ctx's error, or a
// *failure.Error that explains why the version cannot have an instance. Load skips any backoff from the version's earlier failures.
// If an instance is ready already, Load restarts that instance's idle timeout.
func (p *Pool) Load(ctx context.Context, version *v1.FunctionVersion) error {
	result := make(chan error, 1)
	p.mu.Lock()
	set := p.ensureInstanceSetLocked(version)
	isReady := func(inst *instance) bool { return inst.state == stateReady }
	if i := slices.IndexFunc(set.instances, isReady); i >= 0 {
		set.instances[i].lastUsedAt = time.Now()
		p.mu.Unlock()
		return nil
	}
	set.loadWaiters = append(set.loadWaiters, result)
	set.resetBackoffLocked()
	set.reconcileLocked()
	p.mu.Unlock()

	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		set.loadWaiters = slices.DeleteFunc(set.loadWaiters, func(waiter chan<- error) bool { return waiter == result })
		return ctx.Err()
	}
}

// Report returns the description of a version's latest successful load. It is empty if the version has had no load recently.
func (p *Pool) Report(version *v1.FunctionVersion) fetcher.Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	if set := p.instanceSets[version.UID]; set != nil {
		return set.report
	}
	return fetcher.Report{}
}

// HasWaitingRequests reports whether any request is waiting for a slot of a version.
func (p *Pool) HasWaitingRequests(version *v1.FunctionVersion) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	set := p.instanceSets[version.UID]
	return set != nil && len(set.demands) > 0
}

// OnHealthChange sets a callback that is called whenever the [Pool.Health] of any version of a function changes.
// Call OnHealthChange before the pool runs. The callback must not block.
func (p *Pool) OnHealthChange(callback func(function store.Key)) { p.onHealthChange = callback }

// Health returns whether a version's instances are working, or else the version's latest problem.
// known is false if the version has had no load and no problem recently.
func (p *Pool) Health(version *v1.FunctionVersion) (health condition.State, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if set := p.instanceSets[version.UID]; set != nil {
		health = set.health
	}
	return health, health != condition.State{}
}

// Instances lists the runtimes of a namespace, including warm runtimes, oldest first. An empty namespace means all namespaces.
func (p *Pool) Instances(namespace string) []v1.Instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	var list []v1.Instance
	for name, inst := range p.instances {
		env := inst.warmPool.env
		if namespace != "" && env.Namespace != namespace {
			continue
		}
		item := v1.Instance{
			Name:        name,
			Namespace:   env.Namespace,
			Environment: env.Name,
			State:       string(inst.state),
			Started:     inst.startedAt,
			PID:         inst.runtime.PID(),
			Memory:      inst.runtime.Memory(),
		}
		if inst.state == stateSuspending {
			item.State = v1.InstanceReady // The instance still runs, and a request would not wait for it.
		}
		if inst.set != nil {
			item.Function = inst.set.version.Spec.FunctionName
			item.Version = inst.set.version.Name
		}
		list = append(list, item)
	}
	slices.SortFunc(list, func(a, b v1.Instance) int {
		return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Name, b.Name))
	})
	return list
}
