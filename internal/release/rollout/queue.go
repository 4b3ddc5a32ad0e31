package rollout

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file orders releases. A release waits for every earlier release that has the same subject or touches one of the same objects.
// In the few cases where waiting would be of no use, the later release cancels the earlier release.

// slowPreparation is how old a release that is building or loading must be before newer code may cancel it.
const slowPreparation = 5 * time.Second

// addRun registers the run of a release, behind the unfinished runs that it must wait for.
func (c *Controller) addRun(ctx context.Context, pending *v1.Release, q *request) *run {
	r := &run{Controller: c, release: pending, request: q, claims: c.claimsOf(q), status: *pending.Status.DeepCopy()}
	r.status.SpansNamespaces = r.status.SpansNamespaces || c.spansNamespaces(q)
	r.lastReportAt = time.Now()
	r.cancellableCtx, r.cancel = context.WithCancelCause(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, earlier := range c.runs {
		if earlier.claims.Intersection(r.claims).Len() > 0 {
			r.blockers = append(r.blockers, earlier)
		}
	}
	c.runs[pending.UID] = r
	return r
}

// spansNamespaces reports whether a request may change objects outside its own namespace.
func (c *Controller) spansNamespaces(q *request) bool {
	if q.Spec.Rollback != nil {
		return slices.ContainsFunc(c.View.ReleasesOf(q.subject), func(earlier *v1.Release) bool { return earlier.Status.SpansNamespaces })
	}
	return slices.ContainsFunc(q.changes, func(c change) bool { return c.object.GetNamespace() != q.subject.Namespace })
}

// claimsOf returns the objects that no other release may change while a request runs. They include the request's subject,
// and the functions that use a changed object.
func (c *Controller) claimsOf(q *request) sets.Set[objectID] {
	if q.changesOnlyLiveSettings() {
		return nil // Such a change needs no trial, so it must not wait for a build or a canary.
	}
	claims := sets.New[objectID]()
	if !q.isOneOff() {
		claims.Insert(objectID{kind.Release, q.subject})
	}
	if function, ok := q.function(); ok {
		claims.Insert(objectID{kind.Function, function})
	}
	if q.Spec.Prune || q.Spec.Rollback != nil {
		for _, obj := range declaredObjects(c.View, q.subject) {
			claims.Insert(idOf(obj))
		}
	}
	for _, change := range q.changes {
		id := idOf(change.object)
		claims.Insert(id)
		if id.kind.PrecedesFunctions() {
			for _, function := range c.View.Functions.Using(id.kind, id.key) {
				claims.Insert(objectID{kind.Function, function})
			}
		}
	}
	return claims
}

// changesOnlyLiveSettings reports whether a request only updates settings of functions that create no version.
func (q *request) changesOnlyLiveSettings() bool {
	needsVersion := func(c change) bool {
		isFunctionUpdate := c.action == v1.ActionUpdate && kind.Of(c.object) == kind.Function
		return !isFunctionUpdate || len(c.fields) == 0 || !release.AreLiveSettings(c.fields)
	}
	return len(q.changes) > 0 && !q.Spec.Prune && !slices.ContainsFunc(q.changes, needsVersion)
}

// awaitTurn waits until every run that blocks r has ended.
func (r *run) awaitTurn(ctx context.Context) error {
	return r.await(ctx, func() bool {
		r.blockers = slices.DeleteFunc(r.blockers, func(earlier *run) bool { return r.findRun(earlier.release.UID) == nil })
		for _, earlier := range r.blockers {
			if r.supersedes(earlier) {
				earlier.cancel(cancelled("release %s took its place", r.release.Name))
				r.warnf("release %s was cancelled, because this release takes its place", earlier.release.Name)
			}
			r.setProgress(v1.ReleaseQueued, "waiting for release %s", earlier.release.Name)
		}
		return len(r.blockers) == 0
	})
}

// supersedes reports whether r should cancel an earlier run, and not wait for it.
func (r *run) supersedes(earlier *run) bool {
	stored := r.View.Releases.Get(store.KeyOf(earlier.release))
	if stored == nil {
		return false
	}
	phase := stored.Status.Phase
	isPreparing := phase == v1.ReleaseBuilding || phase == v1.ReleaseLoading
	switch {
	case stored.Spec.Rollback != nil || stored.HasEnded():
		return false
	case r.request.Spec.Rollback != nil:
		return stored.Status.Journal == nil || phase == v1.ReleaseCanary
	case phase == v1.ReleaseCanary:
		// A canary can last for hours, and its result would be out of date.
		return r.request.objectsOf(kind.Function).Intersection(earlier.request.objectsOf(kind.Function)).Len() > 0
	case isPreparing && time.Since(stored.Spec.SubmittedAt.Time) > slowPreparation:
		// A build or a load that hangs must not hold up the code that fixes it.
		return r.request.replacesCodeOf(earlier.request) && !earlier.restrictsAccess.Load()
	}
	return false
}

// objectsOf returns the objects of a kind that a request has changes for.
func (q *request) objectsOf(k *kind.Kind) sets.Set[objectID] {
	ids := sets.New[objectID]()
	for _, change := range q.changes {
		if kind.Of(change.object) == k {
			ids.Insert(idOf(change.object))
		}
	}
	return ids
}

// replacesCodeOf reports whether a request brings other code for the same subject than an earlier request.
func (q *request) replacesCodeOf(earlier *request) bool {
	code := q.codeSums()
	return q.subject == earlier.subject && !q.isOneOff() && code.Len() > 0 && !code.Equal(earlier.codeSums())
}

// codeSums returns a text for each package of a request, which differs if the package's code or build command differs.
func (q *request) codeSums() sets.Set[string] {
	sums := sets.New[string]()
	for _, change := range q.changes {
		if pkg, isPackage := change.object.(*v1.Package); isPackage {
			spec := &pkg.Spec
			sums.Insert(spec.Source.Checksum.Sum + spec.Deployment.Checksum.Sum + spec.Source.URL + spec.Deployment.URL + spec.BuildCommand)
		}
	}
	return sums
}
