package mq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
)

// The pause between two loads of a function that fails to load doubles from firstLoadPause to maxLoadPause.
const (
	firstLoadPause = 500 * time.Millisecond
	maxLoadPause   = 10 * time.Second
)

// A gate lets a trigger take messages from its broker only while the trigger's function can run.
//
// A message that waited in Stoke would go back to the broker at each reconnection, restart and broker timeout.
// A RabbitMQ quorum queue counts those returns, and drops the message at its delivery limit.
// So the gate tests the function by loading it, and never by taking a message.
type gate struct {
	view    *store.View
	trigger *v1.MessageQueueTrigger
	reader  *delivery.Reader
	load    LoadFunc
	// checkRequests holds a signal if the function could not take a call.
	checkRequests chan struct{}
	// isOpen is set while the trigger takes messages.
	isOpen atomic.Bool
}

// newGate returns a closed gate, and marks the trigger as waiting for its function.
func newGate(view *store.View, trigger *v1.MessageQueueTrigger, reader *delivery.Reader, load LoadFunc) *gate {
	g := &gate{view: view, trigger: trigger, reader: reader, load: load, checkRequests: make(chan struct{}, 1)}
	g.reportWaiting()
	return g
}

// runWhileOpen calls consume each time that the function becomes able to run, and cancels that call when the function cannot run.
// It returns when ctx ends, or when consume fails.
func (g *gate) runWhileOpen(ctx context.Context, consume func(context.Context) error) error {
	for g.followVersions(ctx, g.awaitLoad) {
		g.reader.SetTargetState(condition.True)

		openCtx, closeGate := context.WithCancel(ctx)
		var monitor sync.WaitGroup
		monitor.Go(func() {
			g.followVersions(openCtx, g.awaitFailure)
			closeGate()
		})
		g.isOpen.Store(true)
		err := consume(openCtx)
		g.isOpen.Store(false)
		closeGate()
		monitor.Wait()
		if err != nil {
			return err
		}
	}
	return nil
}

// requestCheck makes the gate test whether the function can still run. It does not block.
func (g *gate) requestCheck() {
	select {
	case g.checkRequests <- struct{}{}:
	default:
	}
}

// awaitLoad loads the function repeatedly. It returns true once a load has succeeded, or false when ctx ends.
func (g *gate) awaitLoad(ctx context.Context, versions []*v1.FunctionVersion) bool {
	backoff := retry.Backoff{First: firstLoadPause, Max: maxLoadPause}
	for len(versions) > 0 && ctx.Err() == nil {
		err := g.loadVersions(ctx, versions)
		if err == nil {
			return true
		}
		if ctx.Err() == nil {
			g.reportLoadFailure(err)
		}
		backoff.Wait(ctx)
	}
	<-ctx.Done()
	g.reportWaiting() // An earlier failure says nothing about the next versions.
	return false
}

// awaitFailure returns true once the function cannot run, or false when ctx ends.
func (g *gate) awaitFailure(ctx context.Context, versions []*v1.FunctionVersion) bool {
	if len(versions) == 0 {
		g.reportWaiting()
		return true
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-g.checkRequests:
		}
		// If the function is only busy, it has a ready instance, and the load succeeds at once.
		if err := g.loadVersions(ctx, versions); err != nil && ctx.Err() == nil {
			g.reportLoadFailure(err)
			return true
		}
	}
}

// followVersions calls await with the versions that the trigger calls, until await returns true or ctx ends.
// If those versions change, followVersions cancels await, and calls it again with the new versions.
// It reports whether ctx is still live.
func (g *gate) followVersions(ctx context.Context, await func(context.Context, []*v1.FunctionVersion) bool) bool {
	for isDone := false; !isDone && ctx.Err() == nil; {
		versions := g.targetVersions()
		unchangedCtx, cancel := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() {
			g.awaitOtherVersions(unchangedCtx, versions)
			cancel()
		})
		isDone = await(unchangedCtx, versions)
		cancel()
		watcher.Wait()
	}
	return ctx.Err() == nil
}

// awaitOtherVersions waits until the trigger no longer calls exactly these versions, or until ctx ends.
func (g *gate) awaitOtherVersions(ctx context.Context, versions []*v1.FunctionVersion) {
	for slices.EqualFunc(versions, g.targetVersions(), isSameVersion) {
		select {
		case <-g.reader.TargetChanges():
		case <-time.After(maxLoadPause): // There is no signal if the view receives a version after the status that names it.
		case <-ctx.Done():
			return
		}
	}
}

func isSameVersion(a, b *v1.FunctionVersion) bool { return a.UID == b.UID }

// noCode stands for a Workflow resource, which can always run.
var noCode = &v1.FunctionVersion{}

// targetVersions returns the versions that the trigger calls. There are two during a canary, or with a weighted alias.
// There is none if the function is missing or not ready. A Workflow resource counts as one version, [noCode].
func (g *gate) targetVersions() []*v1.FunctionVersion {
	callee := kind.SingleCallee(&g.trigger.Spec.FunctionReference)
	fn := g.view.Functions.Get(store.SameNamespace(g.trigger, callee.Function))
	if fn == nil && reconcile.TargetsReady(g.view, g.trigger).IsTrue() {
		return []*v1.FunctionVersion{noCode}
	}
	if fn == nil {
		return nil
	}
	var versions []*v1.FunctionVersion
	for _, percentile := range []int{99, 0} {
		if version := g.view.ResolveAt(fn, callee.Pin, percentile); version != nil {
			versions = append(versions, version)
		}
	}
	return slices.CompactFunc(versions, isSameVersion)
}

// loadVersions returns nil if every message can reach a version that loads.
// One such version is enough, because each call chooses its version again. But a sticky function always chooses the same version for a key.
func (g *gate) loadVersions(ctx context.Context, versions []*v1.FunctionVersion) (err error) {
	if versions[0] == noCode {
		return nil
	}
	fn := g.view.Functions.Get(store.SameNamespace(g.trigger, g.functionName()))
	if fn == nil {
		return fmt.Errorf("function %s does not exist", g.functionName())
	}
	needsAll := fn.Spec.State != nil && fn.Spec.State.Sticky != nil
	timeout := time.Duration(fn.Spec.InvokeStrategy.ExecutionStrategy.SpecializationTimeout) * time.Second
	for _, version := range versions {
		err = g.loadWithin(ctx, version, timeout)
		if err == nil && !needsAll {
			return nil
		}
		if err != nil && needsAll {
			return err
		}
	}
	return err
}

func (g *gate) loadWithin(ctx context.Context, version *v1.FunctionVersion, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := g.load(ctx, version)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no instance was ready within the function's SpecializationTimeout (%v)", timeout)
	}
	return err
}

func (g *gate) functionName() string { return g.trigger.Spec.FunctionReference.Name }

func (g *gate) reportWaiting() {
	g.reader.SetTargetState(condition.Progressing("taking no messages until function %s has loaded", g.functionName()))
}

func (g *gate) reportLoadFailure(err error) {
	g.reader.RecordError(err.Error())
	g.reader.SetTargetState(condition.False(v1.ReasonLoadFailed, "taking no messages until function %s can run: %.1000s", g.functionName(), err))
}
