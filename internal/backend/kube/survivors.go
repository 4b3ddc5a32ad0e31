package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/sleep"
)

// inquiry is how long a pod has to say what it has loaded.
const inquiry = 3 * time.Second

var errSilent = errors.New("the fetcher does not answer")

// Survivors returns the working pods that an earlier driver left, and has the
// rest deleted. The view must have synced.
func (d *Driver) Survivors(ctx context.Context) ([]pool.Survivor, error) {
	pods, err := d.watch.list(ctx)
	if err != nil {
		return nil, err
	}
	var survivors []pool.Survivor
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(256)
	for _, seen := range pods {
		group.Go(func() error {
			if s, ok := d.examine(ctx, seen); ok {
				mu.Lock()
				defer mu.Unlock()
				survivors = append(survivors, s)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	d.mu.Lock()
	d.recovered = true
	d.mu.Unlock()
	pods, err = d.watch.list(ctx)
	for _, seen := range pods {
		d.loop.Add(store.Key{Namespace: seen.Namespace, Name: seen.Name})
	}
	return survivors, err
}

// examine asks a pod's fetcher what it has loaded. Its labels may not say, since
// they are written after the claim.
func (d *Driver) examine(ctx context.Context, seen *corev1.Pod) (s pool.Survivor, ok bool) {
	if seen.DeletionTimestamp != nil || endingOf(seen) != "" || !IsReady(seen) || seen.Labels[builderLabel] != "" {
		return s, false
	}
	key := store.Key{Namespace: seen.Namespace, Name: seen.Labels[EnvironmentLabel]}
	env := d.View.Environments.Get(key)
	if env == nil {
		env = kind.BlankEnvironment(key)
	}
	p := d.track(seen, env)
	// From here on the watch reports to p, and what it said meanwhile is in its cache.
	if latest := d.watch.get(p.key); latest != nil {
		seen = latest
	} else {
		p.discard(0)
	}
	p.observe(seen, false)

	state, err := p.inquire(ctx)
	if ctx.Err() != nil {
		return s, false
	}
	// A new pod's network may not be open yet. Routers' is, so a loaded pod stays
	// in use, and is replaced in case it is this one's fetcher that is at fault.
	unreachable := errors.Is(err, errSilent) && p.ended.Err() == nil && seen.Annotations[VersionAnnotation] != ""
	if unreachable {
		state, err = sidecar.State{Loaded: true, Claim: sidecar.Claim{Name: seen.Annotations[VersionAnnotation], UID: seen.Annotations[VersionUIDAnnotation]}}, nil
	}
	madeFor, claimed := seen.Annotations[madeForAnnotation] != "", state.Claim != sidecar.Claim{}
	if err != nil || (!state.Loaded && (claimed || madeFor)) {
		p.discard(p.longestGrace)
		return s, false
	}

	s = pool.Survivor{Runtime: p, Started: seen.CreationTimestamp.Time, Environment: env}
	var version *v1.FunctionVersion
	if claimed {
		s.Version = &pool.VersionRef{Key: store.Key{Namespace: seen.Namespace, Name: state.Claim.Name}, UID: types.UID(state.Claim.UID)}
		if version = d.View.Versions.Get(s.Version.Key); version == nil || version.UID != s.Version.UID {
			s.Outdated = true
			return s, true
		}
		if !unreachable {
			s.Revision = &state.Claim.Revision
		}
		if seen.Annotations[VersionUIDAnnotation] == "" {
			p.record(version)
		}
	}
	if !madeFor {
		version = nil
	}
	if env.Name == "" && version == nil {
		s.Outdated = true
		return s, true
	}
	wanted, err := d.Template.pod(seen.Name, env, version)
	s.Outdated = err != nil || wanted.Annotations[environmentAnnotation] != seen.Annotations[environmentAnnotation]
	s.Superseded = !s.Outdated && (unreachable || wanted.Annotations[revisionAnnotation] != seen.Annotations[revisionAnnotation])
	return s, true
}

// inquire returns the state of a pod's fetcher, once a warm runtime is ready too.
func (p *pod) inquire(ctx context.Context) (state sidecar.State, err error) {
	ctx, cancel := context.WithTimeout(ctx, inquiry)
	defer cancel()
	select {
	case <-p.ready:
	case <-ctx.Done():
		return state, ctx.Err()
	}
	for state, err = p.sidecar.State(ctx); err != nil && ctx.Err() == nil; state, err = p.sidecar.State(ctx) {
		sleep.For(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return state, errSilent
	} else if state.Claim == (sidecar.Claim{}) {
		err = p.sidecar.AwaitReady(ctx)
	}
	return state, err
}
