package pool

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Survivor is a runtime that an earlier pool left running.
type Survivor struct {
	Runtime Runtime
	Started time.Time
	// Environment is the one that it was started for. If that has since changed
	// or gone, Outdated is set and only its namespace and name count.
	Environment *v1.Environment
	Outdated    bool
	// Superseded says that it will do until it can be replaced.
	Superseded bool
	// Version is what it has loaded, or nil if it is warm.
	Version *VersionRef
	// Revision is that of the values that it was given. Nil is for one that cannot say.
	Revision *string
}

// Recover takes survivors on, before the pool runs or is connected to. Those
// that are not wanted retire as any instance does, so their requests finish.
func (p *Pool) Recover(survivors []Survivor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = true
	for _, s := range survivors {
		r := p.recoverReserveLocked(s)
		in := p.admitLocked(s.Runtime, r, s.Started)
		switch {
		case s.Version != nil:
			in.assignLocked(p.fleetLocked(p.recoverVersion(*s.Version)))
			in.state, in.readyAt, in.lastUsed = ready, time.Now(), time.Now()
			if in.superseded = s.Superseded; s.Revision != nil {
				in.workload.Revision = *s.Revision
			}
			slots := 1
			if fn := p.functionOf(in.fleet.version); fn != nil {
				slots = settingsOf(fn, in.fleet.version).slots
			}
			in.awaitAbsentLocked(slots)
			p.hosts.Go(func() { p.attend(in) })
		case r.ctx.Err() != nil || s.Superseded:
			in.stopLocked(0)
			p.hosts.Go(func() { p.attend(in) })
		default:
			r.warm = append(r.warm, in)
			p.hosts.Go(func() { p.attendWarm(in) })
		}
	}
	for _, f := range p.fleets {
		f.balanceLocked()
	}
}

// recoverReserveLocked returns a survivor's reserve, or a closed one if it has none now.
func (p *Pool) recoverReserveLocked(s Survivor) *reserve {
	key := store.KeyOf(s.Environment)
	if s.Outdated || (key.Name != "" && !condition.Valid(s.Environment).IsTrue()) {
		r := p.newReserve(kind.BlankEnvironment(key), nil)
		r.closeLocked()
		return r
	}
	if p.reserveLocked(key) == nil {
		p.reserves[key] = p.newReserve(s.Environment, nil)
	}
	p.reserves[key].proven = true
	return p.reserves[key]
}

// recoverVersion returns a version, or enough of a deleted one to retire its instances.
func (p *Pool) recoverVersion(ref VersionRef) *v1.FunctionVersion {
	if version := p.view.Versions.Get(ref.Key); version != nil && version.UID == ref.UID {
		return version
	}
	version := &v1.FunctionVersion{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}}
	version.Default()
	return version
}
