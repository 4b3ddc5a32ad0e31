package rollout

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file has the methods that the API calls. Their errors are Kubernetes status errors.

// maxUnfinished is how many releases of one namespace may be running or queued.
const maxUnfinished = 200

// Submit stores a new release, and returns it with its name and number. The release then runs in the background.
// Only the namespace and the spec of submitted are used. caller is the token whose limits apply to the changes.
func (c *Controller) Submit(ctx context.Context, caller v1.Token, submitted *v1.Release) (*v1.Release, error) {
	q, err := c.newRequest(ctx, caller, submitted)
	if err != nil {
		return nil, asStatusError(err)
	}
	if c.countUnfinished(submitted.Namespace) >= maxUnfinished {
		message := fmt.Sprintf("namespace %s has %d unfinished releases, which is the limit; see 'stoke releases'", submitted.Namespace, maxUnfinished)
		return nil, apierrors.NewTooManyRequests(message, 1)
	}
	stored := &v1.Release{ObjectMeta: metav1.ObjectMeta{Namespace: submitted.Namespace}, Spec: q.Spec}
	stored.Spec.Changes = nil
	stored.Spec.Token = caller.Name
	c.submitting.RLock()
	defer c.submitting.RUnlock()
	stored.Spec.Request, err = c.seal(ctx, q.subject, q)
	if err != nil {
		return nil, fmt.Errorf("store the release: %w", err)
	}

	c.numbering.Lock()
	defer c.numbering.Unlock()
	c.assignNumberLocked(stored)
	stored.Name = fmt.Sprint(stored.Spec.Subject, "-", stored.Spec.Number)
	// The write is not cancelled with the request, so that the next release sees this number as taken.
	return store.Write(context.WithoutCancel(ctx), c.View, store.Store.Create, stored)
}

// newRequest checks a submitted release. If the release is a rollback, newRequest fixes the state that it goes back to.
func (c *Controller) newRequest(ctx context.Context, caller v1.Token, submitted *v1.Release) (*request, error) {
	checked := &v1.Release{ObjectMeta: metav1.ObjectMeta{Namespace: submitted.Namespace, Name: "new"}, Spec: submitted.Spec}
	checked.Default()
	if problems := checked.Validate(); len(problems) > 0 {
		return nil, fail(v1.ReasonInvalid, "the release is invalid: %v", problems.ToAggregate())
	}
	q := &request{Spec: checked.Spec, Caller: caller, subject: subjectOf(checked)}
	if q.Spec.Rollback != nil {
		target, err := c.chooseRollbackTarget(ctx, q)
		if err != nil {
			return nil, err
		}
		q.Spec.Rollback = &v1.Rollback{To: target}
	}
	return q, c.decodeChanges(q)
}

func (c *Controller) countUnfinished(namespace string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := 0
	for _, r := range c.runs {
		if r.release.Namespace == namespace {
			count++
		}
	}
	return count
}

// assignNumberLocked gives a release the next number of its subject, and the current time. The caller must hold c.numbering.
func (c *Controller) assignNumberLocked(release *v1.Release) {
	release.Spec.Number = 1
	if history := c.View.ReleasesOf(subjectOf(release)); len(history) > 0 {
		release.Spec.Number = history[len(history)-1].Spec.Number + 1
	}
	release.Spec.SubmittedAt = metav1.NowMicro()
}

// numberIfNeeded gives a number to a release that was written with kubectl.
func (c *Controller) numberIfNeeded(ctx context.Context, release *v1.Release) (*v1.Release, error) {
	if release.Spec.Number != 0 || release.Spec.Subject == "" {
		return release, nil
	}
	c.numbering.Lock()
	defer c.numbering.Unlock()
	release = release.DeepCopy()
	c.assignNumberLocked(release)
	release.Spec.Token = ""
	return store.Write(ctx, c.View, store.Store.Update, release)
}

// Preview plans a release, and returns what it would change. It stores nothing.
func (c *Controller) Preview(ctx context.Context, caller v1.Token, submitted *v1.Release) (v1.ReleasePreview, error) {
	q, err := c.newRequest(ctx, caller, submitted)
	if err != nil {
		return v1.ReleasePreview{}, asStatusError(err)
	}
	if caller.Access != v1.AccessFull {
		q.hideSecretValues()
	}
	p, err := c.newPlan(ctx, q)
	if err != nil {
		return v1.ReleasePreview{}, asStatusError(err)
	}
	diff, err := p.diff()
	return v1.ReleasePreview{Diff: diff}, err
}

// Cancel ends a release that is queued, building, loading or in a canary. A release that is switching is left to finish.
func (c *Controller) Cancel(caller v1.Token, key store.Key) error {
	release := c.View.Releases.Get(key)
	switch {
	case release == nil:
		return apierrors.NewNotFound(kind.Release.Resource(), key.Name)
	case release.Status.SpansNamespaces && caller.Namespace != "":
		return admission.Forbidden(caller, "is for namespace %s, and release %s also changes other namespaces", caller.Namespace, release.Name)
	case release.HasEnded():
		return apierrors.NewBadRequest(fmt.Sprintf("release %s has ended already", release.Name))
	case c.findRun(release.UID) == nil:
		return apierrors.NewServiceUnavailable(fmt.Sprintf("the server has not taken up release %s yet; try again", release.Name))
	}
	c.cancelRun(release.UID, cancelled("the release was cancelled with token %s", caller.Name))
	return nil
}

// Await waits until a release has ended, and returns its last state.
func (c *Controller) Await(ctx context.Context, key store.Key) (*v1.Release, error) {
	for {
		changed := c.nextChange()
		release := c.View.Releases.Get(key)
		if release == nil {
			return nil, apierrors.NewNotFound(kind.Release.Resource(), key.Name)
		}
		if release.HasEnded() {
			return release, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
