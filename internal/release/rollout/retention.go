package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// keptSuccesses is how many of a project's successful releases are kept, and so how far a rollback can go.
	// keptFunctionSuccesses is the same for a function, whose rollbacks do not need releases.
	keptSuccesses         = 20
	keptFunctionSuccesses = 5
	// keptOthers is how many failed or unchanged releases of a subject are kept.
	keptOthers = 5
	// orphanedFailureTime is how long the failed release of a function that does not exist is kept, so that its cause can be read.
	orphanedFailureTime = time.Hour
	// minKeptTime is how long any release is kept after it has ended, so that its client can read the outcome.
	minKeptTime = 10 * time.Second
)

// applyRetention deletes a subject's old releases, and their journals.
func (c *Controller) applyRetention(ctx context.Context, subject store.Key) error {
	successesLeft, othersLeft := keptSuccesses, keptOthers
	function, isFunction := strings.CutPrefix(subject.Name, v1.FunctionSubjectPrefix)
	isOrphaned := isFunction && c.View.Functions.Get(store.Key{Namespace: subject.Namespace, Name: function}) == nil
	if isFunction {
		successesLeft = keptFunctionSuccesses
	}

	for _, release := range slices.Backward(c.View.ReleasesOf(subject)) {
		if !release.HasEnded() {
			continue
		}
		left := &othersLeft
		if release.Status.Phase == v1.ReleaseSucceeded {
			left = &successesLeft
		}
		*left--
		if *left >= 0 && !isOrphaned {
			continue
		}
		keptTime := minKeptTime
		if *left >= 0 && release.Status.Phase == v1.ReleaseFailed {
			keptTime = orphanedFailureTime
		}
		if remaining := keptTime - time.Since(release.Status.FinishedAt.Time); remaining > 0 {
			c.retention.AddAfter(remaining, subject)
			continue
		}
		if _, err := store.Write(ctx, c.View, store.Store.Delete, release); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		c.discard(ctx, release.Status.Journal)
	}
	return nil
}
