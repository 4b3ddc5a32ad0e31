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

	"github.com/stokefn/stoke/internal/retry"
)

const (
	leaseName = "stoke"
	// leaseDuration is how long a standby must see the Lease unchanged before it takes over.
	leaseDuration = 10 * time.Second
	// leaseRenewDeadline is how long a leader may go without renewing the Lease before it must stop leading.
	// It is shorter than leaseDuration, so the leader stops before a standby starts.
	// Each process measures these durations on its own clock, so the clocks need not agree.
	leaseRenewDeadline = 7 * time.Second
	leaseRenewInterval = time.Second
	// leaseWriteTimeout is short enough that a leader's last renewal times out before a standby takes over.
	leaseWriteTimeout = leaseDuration - leaseRenewDeadline - leaseRenewInterval/2
)

// A Lease elects the leader among the control processes, by means of a Kubernetes Lease object.
// It replaces client-go's leaderelection package, which would import the whole clientset.
type Lease struct {
	Cluster *Cluster
	// Identity names this process in the Lease. A restarted process that has
	// the same identity takes the Lease at once, without waiting for it to expire.
	Identity string
	// HasNoStandby is true if no standby process can exist. The leader then keeps
	// leading even while it cannot reach the API server to renew the Lease.
	HasNoStandby bool
	Log          *slog.Logger

	// holder is the string that Holder returns.
	holder atomic.Value
	// resourceVersion is the latest version of the Lease that this process has read.
	resourceVersion string
	// changedAt is when this process first read that resourceVersion.
	changedAt time.Time
}

// Holder returns the identity of the last known leader, or "" if no leader is known.
func (l *Lease) Holder() string {
	holder, _ := l.holder.Load().(string)
	return holder
}

// Acquire blocks until this process holds the Lease. It returns an error only if ctx ends first.
func (l *Lease) Acquire(ctx context.Context) error {
	hasWarned := false
	for ctx.Err() == nil {
		isHeld, err := l.trySetHolder(ctx, l.Identity)
		if isHeld {
			return nil
		}
		lostRace := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		isUnexpected := err != nil && !lostRace && ctx.Err() == nil
		if isUnexpected && !hasWarned {
			hasWarned = true
			l.Log.Warn("cannot take the lease; trying again", "error", err)
		}
		retry.Sleep(ctx, leaseRenewInterval/2)
	}
	return ctx.Err()
}

// Hold renews the Lease until ctx ends, and then releases it. If the Lease is lost
// before then, Hold returns an error, and the caller must stop leading at once.
func (l *Lease) Hold(ctx context.Context) error {
	renewedAt := time.Now()
	for retry.Sleep(ctx, leaseRenewInterval) {
		attemptedAt := time.Now()
		isHeld, err := l.trySetHolder(context.WithoutCancel(ctx), l.Identity)
		switch {
		case isHeld:
			renewedAt = attemptedAt
		case err == nil:
			return errors.New("the lease was taken by " + l.Holder())
		case !l.HasNoStandby && time.Since(renewedAt) > leaseRenewDeadline-leaseRenewInterval:
			return errors.Join(errors.New("the lease could not be renewed"), err)
		}
	}
	_, _ = l.trySetHolder(context.WithoutCancel(ctx), "") // If this release fails, the Lease expires instead.
	return nil
}

// trySetHolder writes a holder into the Lease, and creates the Lease if it does not exist. An empty holder
// releases the Lease. If another process holds the Lease, trySetHolder returns false with no error.
func (l *Lease) trySetHolder(ctx context.Context, holder string) (written bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, leaseWriteTimeout)
	defer cancel()

	var lease coordinationv1.Lease
	method := http.MethodPut
	path := leases.Path(l.Cluster.Namespace, leaseName)
	err = l.Cluster.Get(ctx, path, nil, &lease)
	if apierrors.IsNotFound(err) {
		method = http.MethodPost
		path = leases.Path(l.Cluster.Namespace)
		lease.Name = leaseName
	} else if err != nil {
		return false, err
	}
	if lease.ResourceVersion != l.resourceVersion {
		l.resourceVersion = lease.ResourceVersion
		l.changedAt = time.Now()
	}
	current := lease.Spec.HolderIdentity
	isHeldByOther := current != nil && *current != "" && *current != l.Identity
	if isHeldByOther && time.Since(l.changedAt) < leaseDuration {
		l.holder.Store(*current)
		return false, nil
	}

	lease.Spec.HolderIdentity = &holder
	lease.Spec.RenewTime = new(metav1.NowMicro())
	lease.Spec.LeaseDurationSeconds = new(int32(leaseDuration / time.Second))
	if err := l.Cluster.Call(ctx, method, path, &lease, nil); err != nil {
		return false, err
	}
	l.holder.Store(holder)
	return true, nil
}
