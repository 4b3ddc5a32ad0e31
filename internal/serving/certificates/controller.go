package certificates

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// refreshInterval is how often a route's status is compared with its certificate, which may have expired or been replaced in its file.
	refreshInterval = time.Minute
	// swapDelay is how long certmagic may take to start serving a certificate that it has announced.
	swapDelay = 500 * time.Millisecond
)

// A Controller gets the certificates of a set, and writes the Certificate condition of every route that has a host.
type Controller struct {
	view *store.View
	set  *Set
	loop *reconcile.Loop
}

// NewController returns the controller, which must be run. Call it before the view runs.
func NewController(view *store.View, set *Set, log *slog.Logger) *Controller {
	c := &Controller{view: view, set: set}
	c.loop = reconcile.NewLoop(log, c.reconcile)
	view.Routes.OnChange(store.OnLatest(func(route *v1.HTTPTrigger) {
		if c.concerns(route) {
			c.loop.Add(store.KeyOf(route))
		}
	}))
	if set.acme != nil {
		set.acme.onChange = func(routes ...store.Key) { c.loop.AddAfter(swapDelay, routes...) }
	}
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var ordering sync.WaitGroup
	if c.set.acme != nil {
		ordering.Go(func() { c.set.acme.run(ctx) })
	}
	c.loop.Run(ctx, 1)
	ordering.Wait()
}

func (c *Controller) needsCertificate(route *v1.HTTPTrigger) bool {
	return route.Spec.Host != "" && !c.set.isEmpty()
}

// concerns reports whether a route needs a Certificate condition, or has one that must be removed.
func (c *Controller) concerns(route *v1.HTTPTrigger) bool {
	return c.needsCertificate(route) || meta.FindStatusCondition(route.Status.Conditions, v1.ConditionCertificate) != nil
}

func (c *Controller) reconcile(ctx context.Context, key store.Key) error {
	route := c.view.Routes.Get(key)
	// Until admission has written the status, a write here would only collide with that write.
	if route == nil || !c.concerns(route) || !condition.IsCurrent(route) {
		return nil
	}
	needsCertificate := c.needsCertificate(route)
	if needsCertificate {
		c.loop.AddAfter(refreshInterval, key)
	}
	_, err := reconcile.UpdateStatus(ctx, c.view, route, func(updated *v1.HTTPTrigger) {
		if needsCertificate {
			condition.Set(&updated.Status.Conditions, updated, v1.ConditionCertificate, c.set.stateOf(route))
		} else {
			meta.RemoveStatusCondition(&updated.Status.Conditions, v1.ConditionCertificate)
		}
	})
	return err
}
