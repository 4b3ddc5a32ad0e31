package builder

import (
	"context"
	"errors"
	"log/slog"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// A Sweeper deletes the archives that no package or version has referred to for
// a grace period, which lets an upload wait for its package.
type Sweeper struct {
	View  *store.View
	Blobs blob.Store
	Grace time.Duration
	Log   *slog.Logger

	// unused is when each archive was first seen without a user. A restart begins
	// the grace periods anew.
	unused map[store.Key]time.Time
}

// Run works until ctx ends. The view must have synced.
func (s *Sweeper) Run(ctx context.Context) {
	for s.Grace > 0 {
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
	unused := map[store.Key]time.Time{}
	for _, namespace := range namespaces {
		if !s.View.Covers(namespace) {
			continue
		}
		archives, err := s.Blobs.List(ctx, namespace)
		if err != nil {
			return err
		}
		used, known := s.used(namespace)
		for _, archive := range archives {
			key := store.Key{Namespace: namespace, Name: archive.Sum}
			if !known || used[archive.Sum] {
				continue
			}
			since, seen := s.unused[key]
			if !seen {
				since = now
			}
			if unused[key] = since; now.Sub(since) > s.Grace && now.Sub(archive.Created) > s.Grace {
				if err := s.delete(ctx, namespace, archive); err != nil && !errors.Is(err, blob.ErrNotFound) {
					return err
				}
			}
		}
	}
	s.unused = unused
	return nil
}

// delete looks again first, since the archive may have been uploaded anew, or
// put to use, while others were being deleted.
func (s *Sweeper) delete(ctx context.Context, namespace string, listed blob.Info) error {
	r, now, err := s.Blobs.Open(ctx, namespace, listed.Sum)
	if err != nil {
		return err
	}
	_ = r.Close()
	if used, known := s.used(namespace); !known || used[listed.Sum] || time.Since(now.Created) <= s.Grace {
		return nil
	}
	return s.Blobs.Delete(ctx, namespace, listed.Sum)
}

// used returns the sums that a namespace's resources refer to, unless one of
// those cannot be read.
func (s *Sweeper) used(namespace string) (sums map[string]bool, known bool) {
	sums, known = map[string]bool{}, true
	note := func(obj v1.Object) {
		if obj.GetNamespace() == namespace {
			known = known && obj.GetAnnotations()[condition.Unreadable] == ""
			for _, sum := range kind.Archives(obj) {
				sums[sum] = true
			}
		}
	}
	for pkg := range s.View.Packages.All() {
		note(pkg)
	}
	for version := range s.View.Versions.All() {
		note(version)
	}
	return sums, known
}
