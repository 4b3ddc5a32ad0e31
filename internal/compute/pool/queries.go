package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Load returns once a version has a ready instance, or with the reason why it
// cannot have one, as a *failure.Error. It does not wait out a back-off, and
// it counts as a use of the instance.
func (p *Pool) Load(ctx context.Context, version *v1.FunctionVersion) error {
	result := make(chan error, 1)
	p.mu.Lock()
	f := p.fleetLocked(version)
	if i := slices.IndexFunc(f.instances, func(in *instance) bool { return in.state == ready }); i >= 0 {
		f.instances[i].lastUsed = time.Now()
		p.mu.Unlock()
		return nil
	}
	f.trials = append(f.trials, result)
	f.backOffLocked(nil)
	f.balanceLocked()
	p.mu.Unlock()

	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		f.trials = slices.DeleteFunc(f.trials, func(trial chan<- error) bool { return trial == result })
		return ctx.Err()
	}
}

// OnHealth registers, before the pool runs, who is told when [Pool.Health] has
// news of a function. It must not block.
func (p *Pool) OnHealth(changed func(function store.Key)) { p.onHealth = changed }

// Health says how a version's instances last fared, if it has had any lately.
func (p *Pool) Health(version *v1.FunctionVersion) (health condition.State, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.fleets[version.UID]; f != nil {
		health = f.health
	}
	return health, health != condition.State{}
}

// Instances lists the runtimes of a namespace, or with none of all, oldest first.
func (p *Pool) Instances(namespace string) []v1.Instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	var list []v1.Instance
	for name, in := range p.instances {
		if namespace != "" && in.reserve.env.Namespace != namespace {
			continue
		}
		item := v1.Instance{
			Name:        name,
			Namespace:   in.reserve.env.Namespace,
			Environment: in.reserve.env.Name,
			State:       string(in.state),
			Started:     in.started,
			PID:         in.runtime.PID(),
			Memory:      in.runtime.Memory(),
		}
		if in.fleet != nil {
			item.Function, item.Version = in.fleet.version.Spec.FunctionName, in.fleet.version.Name
		}
		list = append(list, item)
	}
	slices.SortFunc(list, func(a, b v1.Instance) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Name, b.Name)) })
	return list
}
