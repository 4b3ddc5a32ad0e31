package pool

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// An Orphan is a runtime that an earlier leader's pool left running.
type Orphan struct {
	Runtime Runtime
	Started time.Time
	// Environment is the environment that the runtime was started for. If Outdated is set, only its namespace and name are used.
	Environment *v1.Environment
	// Outdated is set if the runtime must be retired at once, for example because its environment has changed or been deleted.
	Outdated bool
	// Superseded is set if the runtime should be replaced, but may serve until its replacement is ready.
	Superseded bool
	// Version is the version that the runtime has loaded, or nil if the runtime is warm.
	Version *link.VersionRef
	// Revision is the revision of the Secret and ConfigMap values that the runtime was given.
	// It is nil if the revision is unknown, and the runtime is then assumed to have the current values.
	Revision *string
}

// AdoptOrphans adds an earlier leader's runtimes to the pool. Call it before the pool runs, and before any dispatcher connects.
// An adopted instance that is no longer needed is retired in the usual way, so its requests can finish.
func (p *Pool) AdoptOrphans(orphans []Orphan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isRunning = true
	for _, orphan := range orphans {
		p.adoptLocked(orphan)
	}
	for _, set := range p.instanceSets {
		set.reconcileLocked()
	}
}

// adoptLocked adds one orphan to its instance set or its warm pool, and starts the orphan's goroutine.
// It stops a warm orphan that is outdated or superseded.
func (p *Pool) adoptLocked(orphan Orphan) {
	wp := p.warmPoolForOrphanLocked(orphan)
	inst := p.addInstanceLocked(orphan.Runtime, wp, orphan.Started)
	switch {
	case orphan.Version != nil:
		p.adoptLoadedLocked(inst, orphan)
		p.runtimeGoroutines.Go(func() { p.awaitExit(inst) })
	case wp.isClosed() || orphan.Superseded:
		inst.stopLocked(0)
		p.runtimeGoroutines.Go(func() { p.awaitExit(inst) })
	default:
		wp.runtimes = append(wp.runtimes, inst)
		p.runtimeGoroutines.Go(func() {
			p.loadWhenAssigned(inst)
			p.awaitExit(inst)
		})
	}
}

// adoptLoadedLocked adds an orphan that has loaded a version to that version's instance set, as a ready instance.
func (p *Pool) adoptLoadedLocked(inst *instance, orphan Orphan) {
	set := p.ensureInstanceSetLocked(p.versionOrPlaceholder(*orphan.Version))
	inst.assignLocked(set)
	inst.markReadyLocked()
	inst.isSuperseded = orphan.Superseded
	if orphan.Revision != nil {
		inst.workload.Revision = *orphan.Revision
	}

	// The earlier leader may have lent every slot. The dispatchers report their loans when they reconnect.
	slots := 1
	if fn := p.functionOf(set.version); fn != nil {
		slots = settingsOf(fn, &fn.Spec, set.version).slotsPerInstance
	}
	inst.reserveSlotsLocked(slots)
}

// warmPoolForOrphanLocked returns the warm pool of an orphan's environment, and creates that warm pool if necessary.
// If the orphan is outdated or its environment is invalid, it returns a separate, closed warm pool, so that the orphan is retired.
func (p *Pool) warmPoolForOrphanLocked(orphan Orphan) *warmPool {
	key := store.KeyOf(orphan.Environment)
	if orphan.Outdated || (key.Name != "" && !condition.Valid(orphan.Environment).IsTrue()) {
		closed := p.newWarmPool(kind.DefaultEnvironment(key), nil)
		closed.closeLocked()
		return closed
	}
	wp := p.basePoolLocked(key)
	if wp == nil {
		wp = p.newWarmPool(orphan.Environment, nil)
		p.warmPools[key] = wp
	}
	wp.hasStartedRuntime = true
	return wp
}

// versionOrPlaceholder returns the version that ref names.
// If the version has been deleted, it returns a placeholder with default settings, which is enough to retire the version's instances.
func (p *Pool) versionOrPlaceholder(ref link.VersionRef) *v1.FunctionVersion {
	if version := p.view.Versions.Get(ref.Key); version != nil && version.UID == ref.UID {
		return version
	}
	placeholder := &v1.FunctionVersion{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}}
	placeholder.Default()
	return placeholder
}
