// Package builder makes packages runnable. It gets each one's archive into the blob
// store and checks it, builds it if it is source, and records the digest of what runs.
package builder

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/blob"
)

const downloadTimeout = 30 * time.Minute

// Options are what a [Controller] needs from the rest of the server.
type Options struct {
	View   *store.View
	Blobs  blob.Store
	Runner Runner
	Limits limit.Set
	// Timeout bounds a build, and every build gets Variables.
	Timeout   time.Duration
	Variables map[string]string
	Log       *slog.Logger
}

// A Controller keeps the status of packages.
type Controller struct {
	Options
	// Downloads and builds have their own workers, so that they delay no other package.
	atHand, downloads, builds *reconcile.Loop
	suspects                  *reconcile.Loop // of archives

	mu      sync.Mutex
	running map[*work]struct{}
}

// work is a download or a build, for a package as it was.
type work struct {
	pkg      *v1.Package
	building bool
	cancel   context.CancelFunc
}

// New returns a controller, which must be run.
func New(opts Options) *Controller {
	c := &Controller{Options: opts, running: map[*work]struct{}{}}
	c.atHand = reconcile.NewLoop(c.Log, c.reconcile)
	c.downloads = reconcile.NewLoop(c.Log, c.reconcile)
	c.builds = reconcile.NewLoop(c.Log, c.build)
	c.suspects = reconcile.NewLoop(c.Log, c.mend)
	c.View.Packages.OnChange(c.changed)
	c.View.Environments.OnChange(func(old, env *v1.Environment) {
		if env != nil && (old == nil || old.Generation != env.Generation || old.UID != env.UID) {
			c.atHand.Add(c.View.Packages.Using(kind.Environment, store.KeyOf(env))...)
		}
	})
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { c.atHand.Run(ctx, 4) })
	wg.Go(func() { c.downloads.Run(ctx, 8) })
	wg.Go(func() { c.builds.Run(ctx, int(c.Limits.Builds.Max)) })
	wg.Go(func() { c.suspects.Run(ctx, 1) })
	wg.Wait()
}

func (c *Controller) changed(old, pkg *v1.Package) {
	if old != nil {
		same := pkg != nil && old.UID == pkg.UID && old.Generation == pkg.Generation
		if same && !isRequeued(old, pkg) {
			return
		}
		c.abandon(old, same)
	}
	if pkg != nil {
		c.loopFor(pkg).Add(store.KeyOf(pkg))
	}
}

// isRequeued reports whether a new status disowns any build that runs, as a rebuild or a change of builder makes it.
func isRequeued(old, pkg *v1.Package) bool {
	return old.Status.BuildKey != pkg.Status.BuildKey || (pkg.Status.BuildStatus == v1.BuildPending && old.Status.BuildStatus != v1.BuildPending)
}

func (c *Controller) loopFor(pkg *v1.Package) *reconcile.Loop {
	if strings.HasPrefix(kind.CodeOf(pkg).URL, "http") {
		return c.downloads
	}
	return c.atHand
}

// abandon cancels work on a package that has since been changed or deleted.
func (c *Controller) abandon(old *v1.Package, buildsOnly bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for w := range c.running {
		if w.pkg.UID == old.UID && w.pkg.Generation <= old.Generation && (w.building || !buildsOnly) {
			w.cancel()
		}
	}
}

// begin returns a context for work on pkg that abandon can cancel.
func (c *Controller) begin(ctx context.Context, pkg *v1.Package, building bool, timeout time.Duration) (_ context.Context, end func()) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	w := &work{pkg, building, cancel}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[w] = struct{}{}
	return ctx, func() {
		cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, w)
	}
}

func (c *Controller) reconcile(ctx context.Context, key store.Key) error {
	pkg := c.View.Packages.Get(key)
	if pkg == nil || (!kind.IsSource(pkg) && condition.Ready(pkg).IsTrue() && !c.lost(ctx, pkg, pkg.Status.ContentHash)) {
		return nil
	}
	if state := runnable(pkg); !state.IsTrue() {
		return c.fail(ctx, pkg, state)
	}
	work, end := c.begin(ctx, pkg, false, downloadTimeout)
	defer end()
	digest, err := c.digestOf(work, pkg)
	switch {
	case errors.Is(work.Err(), context.Canceled):
		return nil
	case errors.As(err, new(*finalError)):
		return c.fail(ctx, pkg, condition.False(v1.ReasonFetchFailed, "%v", err))
	case err != nil:
		return errors.Join(c.fail(ctx, pkg, condition.False(v1.ReasonFetchFailed, "%v", err)), err)
	case kind.IsSource(pkg):
		return c.plan(ctx, pkg, digest)
	}
	return c.write(ctx, pkg, v1.PackageStatus{BuildStatus: v1.BuildNone, ContentHash: digest}, condition.True)
}

func runnable(pkg *v1.Package) condition.State {
	if valid := condition.Valid(pkg); !valid.IsTrue() || kind.CodeOf(pkg).Type != v1.ArchiveOCI {
		return valid
	}
	return condition.False(v1.ReasonUnsupported, "Stoke does not read code from OCI images; give it as a literal or by URL")
}

func (c *Controller) fail(ctx context.Context, pkg *v1.Package, why condition.State) error {
	return c.write(ctx, pkg, v1.PackageStatus{BuildStatus: v1.BuildFailed, BuildLog: why.Message}, why)
}

// write replaces a package's status.
func (c *Controller) write(ctx context.Context, pkg *v1.Package, status v1.PackageStatus, ready condition.State) error {
	_, err := reconcile.Status(ctx, c.View, pkg, func(edited *v1.Package) {
		status.Conditions, status.LastUpdateTimestamp = edited.Status.Conditions, edited.Status.LastUpdateTimestamp
		if condition.Ready(pkg) != ready {
			status.LastUpdateTimestamp = metav1.Now()
		}
		edited.Status = status
		condition.Set(&edited.Status.Conditions, edited, v1.ConditionReady, ready)
	})
	return err
}
