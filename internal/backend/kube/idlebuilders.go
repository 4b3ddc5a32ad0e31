package kube

import (
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// builderIdleTimeout is how long a builder pod is kept after a build, so that the
// next build can reuse the dependencies that the pod has downloaded.
const builderIdleTimeout = 10 * time.Minute

// idleBuilders is the set of builder pods that are waiting for another build.
type idleBuilders struct {
	mu sync.Mutex
	// pods maps each idle pod to the timer that discards it.
	pods map[*pod]*time.Timer
}

// put adds a pod to the set. The pod is discarded unless a build takes it within builderIdleTimeout.
func (b *idleBuilders) put(idle *pod) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pods == nil {
		b.pods = map[*pod]*time.Timer{}
	}
	b.pods[idle] = time.AfterFunc(builderIdleTimeout, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.pods, idle)
		idle.discard(0)
	})
}

// take removes and returns an idle pod that was created for the current generation of env.
// It returns nil if there is no such pod.
func (b *idleBuilders) take(env *v1.Environment) *pod {
	b.mu.Lock()
	defer b.mu.Unlock()
	for idle, timer := range b.pods {
		if idle.env.UID != env.UID {
			continue
		}
		if idle.env.Generation != env.Generation || idle.hasEnded() {
			timer.Reset(0) // The pod is of no more use, so its timer discards it now.
			continue
		}
		if timer.Stop() {
			delete(b.pods, idle)
			return idle
		}
	}
	return nil
}
