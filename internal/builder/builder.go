// Package builder makes packages runnable: it gets each one's deployment
// archive into the blob store, checks it, and records its digest.
package builder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/archive"
	"github.com/stokefn/stoke/internal/blob"
	"github.com/stokefn/stoke/internal/condition"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/reconcile"
	"github.com/stokefn/stoke/internal/store"
)

// A Controller keeps the status of packages.
type Controller struct {
	view   *store.View
	blobs  blob.Store
	limits limit.Set
	// Downloads have their own workers, so slow servers delay no other package.
	atHand, downloads *reconcile.Loop

	mu      sync.Mutex
	running map[*v1.Package]context.CancelFunc
}

// New returns a controller, which must be run.
func New(view *store.View, blobs blob.Store, limits limit.Set, log *slog.Logger) *Controller {
	c := &Controller{view: view, blobs: blobs, limits: limits, running: map[*v1.Package]context.CancelFunc{}}
	c.atHand = reconcile.NewLoop(log, c.reconcile)
	c.downloads = reconcile.NewLoop(log, c.reconcile)
	view.Packages.OnChange(c.changed)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { c.atHand.Run(ctx, 4) })
	wg.Go(func() { c.downloads.Run(ctx, 8) })
	wg.Wait()
}

func (c *Controller) changed(old, pkg *v1.Package) {
	if old != nil && pkg != nil && old.Generation == pkg.Generation {
		return
	}
	if old != nil {
		c.abandon(old)
	}
	switch {
	case pkg == nil:
	case strings.HasPrefix(pkg.Spec.Deployment.URL, "http"):
		c.downloads.Add(store.KeyOf(pkg))
	default:
		c.atHand.Add(store.KeyOf(pkg))
	}
}

// abandon cancels work on a package that has since been changed or deleted.
func (c *Controller) abandon(old *v1.Package) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for pkg, cancel := range c.running {
		if pkg.UID == old.UID && pkg.Generation <= old.Generation {
			cancel()
		}
	}
}

// begin returns a context for work on pkg that abandon can cancel.
func (c *Controller) begin(ctx context.Context, pkg *v1.Package) (work context.Context, end func()) {
	work, cancel := context.WithTimeout(ctx, 30*time.Minute)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[pkg] = cancel
	return work, func() {
		cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, pkg)
	}
}

func (c *Controller) reconcile(ctx context.Context, key store.Key) error {
	pkg := c.view.Packages.Get(key)
	if pkg == nil || (condition.Ready(pkg).IsTrue() && !c.lost(ctx, pkg)) {
		return nil
	}
	work, end := c.begin(ctx, pkg)
	defer end()

	var sum string
	var retry error
	state := runnable(pkg)
	if state.IsTrue() {
		var err error
		if sum, err = c.resolve(work, pkg); errors.Is(work.Err(), context.Canceled) {
			return nil
		} else if err != nil {
			state = condition.False(v1.ReasonFetchFailed, "%v", err)
			if !errors.As(err, new(*finalError)) {
				retry = err
			}
		}
	}

	_, err := reconcile.Status(ctx, c.view, pkg, func(edited *v1.Package) {
		status := &edited.Status
		status.BuildStatus, status.BuildLog, status.ContentHash = v1.BuildFailed, state.Message, ""
		if state.IsTrue() {
			status.BuildStatus, status.ContentHash = v1.BuildNone, blob.Digest(sum)
		}
		if condition.Ready(pkg) != state {
			status.LastUpdateTimestamp = metav1.Now()
		}
		condition.Set(&status.Conditions, edited, v1.ConditionReady, state)
	})
	return errors.Join(err, retry)
}

// lost reports whether a ready package's archive is not in the blob store, as
// when the resources have outlived an installation.
func (c *Controller) lost(ctx context.Context, pkg *v1.Package) bool {
	r, _, err := c.blobs.Open(ctx, pkg.Namespace, blob.Sum(pkg.Status.ContentHash))
	if err == nil {
		_ = r.Close()
	}
	return errors.Is(err, blob.ErrNotFound)
}

func runnable(pkg *v1.Package) condition.State {
	switch valid := condition.Valid(pkg); {
	case !valid.IsTrue():
		return valid
	case pkg.Spec.Deployment.Type == "":
		return condition.False(v1.ReasonUnsupported, "Stoke does not build source archives; build the code yourself and give it as the deployment archive (--deploy)")
	case pkg.Spec.Deployment.Type == v1.ArchiveOCI:
		return condition.False(v1.ReasonUnsupported, "Stoke does not read code from OCI images; give it as a literal or by URL")
	}
	return condition.True
}

// A finalError will happen again however often the same archive is tried.
type finalError struct{ error }

// resolve stores and checks a package's deployment archive, and returns its sum.
func (c *Controller) resolve(ctx context.Context, pkg *v1.Package) (string, error) {
	sum, err := c.obtain(ctx, pkg)
	if errors.As(err, new(*blob.ChecksumError)) || errors.As(err, new(*limit.Exceeded)) || errors.Is(err, errInward) {
		return "", &finalError{err}
	} else if err != nil {
		return "", err
	}

	r, info, err := c.blobs.Open(ctx, pkg.Namespace, sum)
	if errors.Is(err, blob.ErrNotFound) {
		return "", fmt.Errorf("archive %s has not been uploaded to namespace %s", sum, pkg.Namespace)
	} else if err != nil {
		return "", err
	}
	defer r.Close()
	if archive.IsZip(r) {
		if _, err := archive.OpenZip(r, info.Size, c.limits); err != nil {
			return "", &finalError{err}
		}
	}
	return sum, nil
}

func (c *Controller) obtain(ctx context.Context, pkg *v1.Package) (string, error) {
	a := &pkg.Spec.Deployment
	if sum, uploaded := strings.CutPrefix(a.URL, v1.UploadedArchivePrefix); uploaded {
		if a.Checksum.Sum != "" && a.Checksum.Sum != sum {
			return "", &blob.ChecksumError{Want: a.Checksum.Sum, Got: sum}
		}
		return sum, nil
	}
	if a.URL != "" {
		return c.download(ctx, pkg)
	}
	info, err := c.blobs.Put(ctx, pkg.Namespace, blob.Verify(c.limits.Archive.Reader(bytes.NewReader(a.Literal)), a.Checksum.Sum))
	if err != nil {
		return "", fmt.Errorf("the literal archive: %w", err)
	}
	return info.Sum, nil
}
