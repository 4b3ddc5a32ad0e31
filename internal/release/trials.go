package release

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// retrial is how soon a version is tried again when its code was not at fault.
const retrial = 10 * time.Second

// trials loads new versions before they serve. Loads run apart from the
// controller's workers, so code that hangs as it loads delays no other function.
type trials struct {
	pool    *pool.Pool
	loop    *reconcile.Loop
	running sync.WaitGroup

	mu         sync.Mutex
	byFunction map[store.Key]*trial
}

// A subject is what a verdict holds for. Code that failed is tried again only
// when one of these changes, or when someone asks.
type subject struct {
	version, environment types.UID
	generation           int64  // the environment's
	values               string // their revision
}

type trial struct {
	subject
	cancel  context.CancelFunc
	verdict condition.State
	expires time.Time // if set
}

func newTrials(p *pool.Pool, loop *reconcile.Loop) *trials {
	return &trials{pool: p, loop: loop, byFunction: map[store.Key]*trial{}}
}

// verdict says whether a version loads, and starts to find out if that is not
// known. The function is reconciled again when it is.
func (t *trials) verdict(version *v1.FunctionVersion, env *v1.Environment, values string) condition.State {
	key, s := store.Beside(version, version.Spec.FunctionName), subject{version.UID, env.UID, env.Generation, values}
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byFunction[key]; known != nil {
		if known.subject == s && known.expires.IsZero() {
			return known.verdict
		}
		if left := time.Until(known.expires); known.subject == s && left > 0 {
			t.loop.AddAfter(left, key) // each time, since the loop keeps only a key's earliest appointment
			return known.verdict
		}
		known.cancel()
	}

	ctx, cancel := context.WithCancel(context.Background())
	current := &trial{subject: s, cancel: cancel, verdict: condition.Progressing("loading %s", version.Name)}
	t.byFunction[key] = current
	t.running.Go(func() {
		if err := t.pool.Load(ctx, version); ctx.Err() == nil {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.concludeLocked(current, version, err)
		}
	})
	return current.verdict
}

// overrule replaces the verdict on a version with the result of a later load.
func (t *trials) overrule(version *v1.FunctionVersion, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byFunction[store.Beside(version, version.Spec.FunctionName)]; known != nil && known.version == version.UID {
		t.concludeLocked(known, version, err)
	}
}

func (t *trials) concludeLocked(current *trial, version *v1.FunctionVersion, err error) {
	key := store.Beside(version, version.Spec.FunctionName)
	current.verdict, current.expires = condition.True, time.Time{}
	if f, ok := errors.AsType[*failure.Error](err); ok && f.Kind == failure.LoadFailed {
		current.verdict = condition.False(v1.ReasonLoadFailed, "%s failed to load: %s", version.Name, f.Detail)
	} else if err != nil {
		current.verdict = condition.False(v1.ReasonLoadFailed, "%s could not be tried: %v", version.Name, err)
		current.expires = time.Now().Add(retrial)
	}
	t.loop.Add(key)
}

// forget ends a function's trial, if it has one.
func (t *trials) forget(function store.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byFunction[function]; known != nil {
		known.cancel()
		delete(t.byFunction, function)
	}
}

func (t *trials) stop() {
	t.mu.Lock()
	for _, known := range t.byFunction {
		known.cancel()
	}
	t.mu.Unlock()
	t.running.Wait()
}
