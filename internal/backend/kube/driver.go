package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/sleep"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// DriverOptions are what a [Driver] needs from the rest of the server.
type DriverOptions struct {
	Cluster    *Cluster
	Namespaces []string
	Template   *Template
	Isolator   *Isolator
	View       *store.View
	Blobs      blob.Store
	Limits     limit.Set
	Log        *slog.Logger
}

// A Driver runs runtimes as pods. It implements [pool.Driver] and [builder.Runner].
//
// Only creating a pod waits for the API server. Labelling and deleting are left
// to a loop that tries until they are done, and that deletes any pod of this
// installation that the driver does not know.
type Driver struct {
	DriverOptions
	watch    *PodWatch
	loop     *reconcile.Loop
	builders idleBuilders
	// running ends when the driver lets go of its pods, which then run on for its successor.
	running context.Context
	letGo   context.CancelFunc

	mu        sync.Mutex
	pods      map[store.Key]*pod
	recovered bool // until then, a pod that is not known may be a survivor
}

// NewDriver returns a driver. It must be run, and then asked for its survivors.
func NewDriver(opts DriverOptions) *Driver {
	d := &Driver{DriverOptions: opts, pods: map[store.Key]*pod{}}
	d.running, d.letGo = context.WithCancel(context.Background())
	d.loop = reconcile.NewLoop(opts.Log, d.reconcile)
	d.watch = opts.Cluster.WatchPods(opts.Namespaces, "", d.podChanged)
	return d
}

// Run works until ctx ends. After that, stopping a runtime leaves its pod alone.
func (d *Driver) Run(ctx context.Context) {
	defer d.letGo()
	var wg sync.WaitGroup
	wg.Go(func() { d.watch.Run(ctx) })
	wg.Go(func() { d.loop.Run(ctx, 16) })
	wg.Wait()
}

// Check implements [pool.Driver].
func (d *Driver) Check(env *v1.Environment) error {
	return d.checkPod(d.Template.pod("", env, nil))
}

// post makes a pod, once its Secrets have been checked and its namespace has a network policy.
func (d *Driver) post(ctx context.Context, pod *corev1.Pod) error {
	if err := d.checkSecrets(ctx, pod); err != nil {
		return err
	}
	if err := d.Isolator.cover(ctx, pod.Namespace); err != nil {
		return err
	}
	return d.Cluster.Call(ctx, http.MethodPost, Pods.Path(pod.Namespace), pod, nil)
}

// CheckFunction says why a function's own settings make a pod that cannot run.
func (d *Driver) CheckFunction(fn *v1.Function) error {
	version := &v1.FunctionVersion{ObjectMeta: fn.ObjectMeta, Spec: v1.FunctionVersionSpec{FunctionName: fn.Name, Snapshot: fn.Spec}}
	key := kind.EnvironmentOf(version)
	env := d.View.Environments.Get(key)
	if key.Name == "" {
		env = kind.BlankEnvironment(key)
	} else if env == nil || d.Fits(env, version) || d.Check(env) != nil {
		return nil //nolint:nilerr // what is wrong with the environment is reported as its own
	}
	return d.checkPod(d.Template.pod("", env, version))
}

// Fits implements [pool.Driver].
func (d *Driver) Fits(env *v1.Environment, version *v1.FunctionVersion) bool {
	return d.Template.fits(env, version)
}

// StartTimeout implements [pool.Driver]. It allows for a new node and a large image.
func (d *Driver) StartTimeout() time.Duration { return 10 * time.Minute }

// FreeCores implements [pool.Driver]. Whether there is room is the scheduler's to say.
func (d *Driver) FreeCores() float64 { return 1 }

// Confirm checks that an address is still that of the pod that it was lent for.
func Confirm(ctx context.Context, _ string, address pool.Address) error {
	host, _, err := net.SplitHostPort(address.Addr)
	if err != nil {
		return err
	}
	return sidecar.Confirm(ctx, sidecarAt(host), address.Proof)
}

func sidecarAt(ip string) string { return net.JoinHostPort(ip, strconv.Itoa(sidecar.Port)) }

// Start implements [pool.Driver].
func (d *Driver) Start(ctx context.Context, env *v1.Environment, madeFor *pool.Workload, waiter pool.Waiter) (pool.Runtime, error) {
	var version *v1.FunctionVersion
	base := env.Name
	if madeFor != nil {
		version, base = madeFor.Version, madeFor.Version.Spec.FunctionName
	}
	const attempts = 5 // for pods that are evicted as they start
	for attempt := 1; ; attempt++ {
		manifest, err := d.Template.pod(fmt.Sprintf("%.52s-%s", base, strings.ToLower(rand.Text()[:10])), env, version)
		if err != nil {
			return nil, err
		}
		p := d.track(manifest, env)
		// A request that is cancelled may still make the pod, which is then not known and goes.
		if err = d.create(ctx, manifest, waiter.Delayed); err == nil {
			stop := p.reportDelay(waiter.Delayed)
			err = p.awaitReady(ctx)
			stop()
		}
		if err == nil {
			return p, nil
		}
		if p.discard(0); !p.wasEvicted() || attempt == attempts || ctx.Err() != nil {
			return nil, fmt.Errorf("the pod did not start: %w", err)
		}
	}
}

// create makes a pod. It waits out an absence of the API server, which is no fault of the pod's environment.
func (d *Driver) create(ctx context.Context, manifest *corev1.Pod, delayed func(string)) error {
	const patience = time.Minute // with one that answers
	for since, retried := time.Now(), false; ; retried = true {
		err := d.post(ctx, manifest)
		refusal, answered := errors.AsType[*apierrors.StatusError](err)
		switch {
		case err == nil, retried && apierrors.IsAlreadyExists(err): // only the answer was lost
			return nil
		case ctx.Err() != nil, errors.Is(err, errForbiddenSecret), answered && (!mayBeStarting(refusal) || time.Since(since) > patience):
			return err
		case !answered:
			since = time.Now()
		}
		delayed("its pod cannot be made yet: " + err.Error())
		sleep.For(ctx, 500*time.Millisecond)
	}
}

// mayBeStarting reports whether a refusal is that of an API server that is not ready, or has yet to load its roles.
func mayBeStarting(err *apierrors.StatusError) bool {
	// RBAC's message is `cannot VERB resource "NAME"`. Admission and quotas word theirs differently.
	return err.ErrStatus.Code > http.StatusInternalServerError || (apierrors.IsForbidden(err) && strings.Contains(err.Error(), " resource \""))
}

func (d *Driver) track(manifest *corev1.Pod, env *v1.Environment) *pod {
	p := newPod(d, manifest, env)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pods[p.key] = p
	return p
}

func (d *Driver) known(key store.Key) (p *pod, recovered bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pods[key], d.recovered
}

func (d *Driver) forget(p *pod) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.pods, p.key)
}

func (d *Driver) podChanged(seen *corev1.Pod, gone bool) {
	key := store.Key{Namespace: seen.Namespace, Name: seen.Name}
	if p, _ := d.known(key); p != nil {
		p.observe(seen, gone)
	} else if !gone {
		d.loop.Add(key)
	}
}

// reconcile writes down which version a pod was given, and deletes it once it
// is not wanted. It goes in that order so that the collector knows whose a
// short-lived pod's output is.
func (d *Driver) reconcile(ctx context.Context, key store.Key) error {
	path := Pods.Path(key.Namespace, key.Name)
	p, recovered := d.known(key)
	if p == nil {
		if seen := d.watch.get(key); !recovered || seen == nil || seen.DeletionTimestamp != nil {
			return nil
		}
		return ignoreNotFound(d.Cluster.Call(ctx, http.MethodDelete, path, nil, nil))
	}

	unrecorded, grace := p.pending()
	if unrecorded != nil {
		err := ignoreNotFound(d.Cluster.Call(ctx, http.MethodPatch, path, map[string]any{"metadata": recordOf(unrecorded)}, nil))
		if err != nil && grace == nil {
			return err
		}
		p.recorded()
	}
	if grace == nil {
		return nil
	}
	if err := ignoreNotFound(d.Cluster.Call(ctx, http.MethodDelete, path, metav1.DeleteOptions{GracePeriodSeconds: grace}, nil)); err != nil {
		return err
	}
	if p.ended.Err() != nil {
		d.forget(p)
	}
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
