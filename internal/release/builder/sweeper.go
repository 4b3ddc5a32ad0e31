package builder

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// A Sweeper deletes archives that no package, version or release has referred to for a grace period.
// The grace period gives a client time to create a package after it uploads the package's archive.
type Sweeper struct {
	View  *store.View
	Blobs blob.Store
	Grace time.Duration
	// NeededByReleases returns the namespace and the sum of each archive that a release, or a rollback of a release, may need.
	NeededByReleases func(context.Context) (sets.Set[store.Key], error)
	Log              *slog.Logger

	// unusedSince records when each archive was first found to be unused.
	// It is only in memory, so a restart of the server restarts every grace period.
	unusedSince map[store.Key]time.Time
}

// Run sweeps at intervals until ctx ends. It returns at once if Grace is not positive.
// The view must have synced before Run is called.
func (s *Sweeper) Run(ctx context.Context) {
	if s.Grace <= 0 {
		return
	}
	for {
		if err := s.sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot collect unused archives", "error", err)
		}
		select {
		case <-time.After(min(s.Grace/4, time.Hour)):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Sweeper) sweep(ctx context.Context, now time.Time) error {
	namespaces, err := s.Blobs.Namespaces(ctx)
	if err != nil {
		return err
	}
	neededByReleases, err := s.NeededByReleases(ctx)
	if err != nil {
		return err
	}
	unusedSince := map[store.Key]time.Time{}
	for _, namespace := range namespaces {
		if namespace == blob.ReleaseRecords || !s.View.Covers(namespace) {
			continue
		}
		archives, err := s.Blobs.List(ctx, namespace)
		if err != nil {
			return err
		}
		used, isComplete := s.usedArchives(namespace)
		for _, archive := range archives {
			key := store.Key{Namespace: namespace, Name: archive.Sum}
			if !isComplete || used[archive.Sum] || neededByReleases.Has(key) {
				continue
			}
			since, wasUnused := s.unusedSince[key]
			if !wasUnused {
				since = now
			}
			unusedSince[key] = since
			if now.Sub(since) <= s.Grace || now.Sub(archive.Created) <= s.Grace {
				continue
			}
			if err := s.deleteIfStillUnused(ctx, namespace, archive.Sum); err != nil && !errors.Is(err, blob.ErrNotFound) {
				return err
			}
		}
	}
	s.unusedSince = unusedSince
	return nil
}

// deleteIfStillUnused checks an archive's age and use again, and then deletes it. The second check is needed because
// the archive may have been uploaded again, or put to use, while the sweep was deleting other archives.
func (s *Sweeper) deleteIfStillUnused(ctx context.Context, namespace, sum string) error {
	r, info, err := s.Blobs.Open(ctx, namespace, sum)
	if err != nil {
		return err
	}
	_ = r.Close()
	used, isComplete := s.usedArchives(namespace)
	if !isComplete || used[sum] || time.Since(info.Created) <= s.Grace {
		return nil
	}
	return s.Blobs.Delete(ctx, namespace, sum)
}

// usedArchives returns the sums of the archives that a namespace's packages and versions refer to.
// isComplete is false if a package or version could not be decoded, in which case any archive may be in use.
func (s *Sweeper) usedArchives(namespace string) (sums map[string]bool, isComplete bool) {
	sums = map[string]bool{}
	isComplete = true
	addArchivesOf := func(obj v1.Object) {
		if obj.GetNamespace() != namespace {
			return
		}
		if obj.GetAnnotations()[condition.UnreadableAnnotation] != "" {
			isComplete = false
		}
		for _, sum := range kind.Archives(obj) {
			sums[sum] = true
		}
	}
	for pkg := range s.View.Packages.All() {
		addArchivesOf(pkg)
	}
	for version := range s.View.Versions.All() {
		addArchivesOf(version)
	}
	return sums, isComplete
}
