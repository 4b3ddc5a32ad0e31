package kube

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stokefn/stoke/internal/sleep"
)

const (
	leaseName = "stoke"
	// A holder that has not renewed for leaseDoubt stops, before another may
	// start at leaseDuration. Each is measured on its own reader's clock.
	leaseDuration = 10 * time.Second
	leaseDoubt    = 7 * time.Second
	leaseInterval = time.Second
)

// A Lease decides which control process leads. client-go's leaderelection would
// bring the whole clientset with it.
type Lease struct {
	Cluster *Cluster
	// Identity is this process's. A successor with the same one need not wait.
	Identity string
	// Alone says that there is no standby, so the holder may go on while the API
	// server is away.
	Alone bool
	Log   *slog.Logger

	holder  atomic.Value // string
	version string       // the resource version last seen
	changed time.Time    // when that was first seen
}

// Holder is the identity of the leader as last seen, or empty.
func (l *Lease) Holder() string {
	holder, _ := l.holder.Load().(string)
	return holder
}

// Acquire returns once this process leads, or ctx has ended.
func (l *Lease) Acquire(ctx context.Context) error {
	for warned := false; ctx.Err() == nil; sleep.For(ctx, leaseInterval/2) {
		held, err := l.try(ctx, l.Identity)
		if held {
			return nil
		}
		if err != nil && !warned && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			warned = true
			l.Log.Warn("cannot take the lease; trying again", "error", err)
		}
	}
	return ctx.Err()
}

// Hold renews the lease until ctx ends, and then gives it up. If it is lost
// first, Hold says why, and the caller must stop leading at once.
func (l *Lease) Hold(ctx context.Context) error {
	renewed := time.Now()
	for sleep.For(ctx, leaseInterval); ctx.Err() == nil; sleep.For(ctx, leaseInterval) {
		began := time.Now()
		switch held, err := l.try(context.WithoutCancel(ctx), l.Identity); {
		case held:
			renewed = began
		case err == nil:
			return errors.New("the lease was taken by " + l.Holder())
		case !l.Alone && time.Since(renewed) > leaseDoubt-leaseInterval:
			return errors.Join(errors.New("the lease could not be renewed"), err)
		}
	}
	_, _ = l.try(context.WithoutCancel(ctx), "") // or else it expires
	return nil
}

// try writes a holder into the lease, unless another process has it.
func (l *Lease) try(ctx context.Context, holder string) (written bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, leaseDuration-leaseDoubt-leaseInterval/2)
	defer cancel()
	var lease coordinationv1.Lease
	method, path := http.MethodPut, leases.Path(l.Cluster.Namespace, leaseName)
	if err := l.Cluster.Get(ctx, path, nil, &lease); apierrors.IsNotFound(err) {
		method, path, lease.Name = http.MethodPost, leases.Path(l.Cluster.Namespace), leaseName
	} else if err != nil {
		return false, err
	}
	if lease.ResourceVersion != l.version {
		l.version, l.changed = lease.ResourceVersion, time.Now()
	}
	if current := lease.Spec.HolderIdentity; current != nil && *current != "" && *current != l.Identity && time.Since(l.changed) < leaseDuration {
		l.holder.Store(*current)
		return false, nil
	}

	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &holder, new(metav1.NowMicro())
	lease.Spec.LeaseDurationSeconds = new(int32(leaseDuration / time.Second))
	if err := l.Cluster.Call(ctx, method, path, &lease, nil); err != nil {
		return false, err
	}
	l.holder.Store(holder)
	return true, nil
}
