// Package builder is the controller for packages. It copies each package's archive into the blob store and checks it.
// If the archive is source code, the controller builds it. The digest of the runnable archive goes in the package's status.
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

// Options holds the dependencies and settings of a [Controller].
type Options struct {
	View   *store.View
	Blobs  blob.Store
	Runner Runner
	Limits limit.Set
	// Timeout is the longest that a build may take.
	Timeout time.Duration
	// Variables are environment variables that are set in every build.
	Variables map[string]string
	Log       *slog.Logger
}

// A Controller stores and builds the code of packages, and writes their status.
type Controller struct {
	Options
	// Downloads and builds are slow. Each has a separate loop, so that they do not delay other packages.
	local     *reconcile.Loop // Packages whose archive needs no download.
	downloads *reconcile.Loop // Packages whose archive is at an HTTP URL.
	builds    *reconcile.Loop // Packages that are waiting to be built.
	repairs   *reconcile.Loop // Archives that may be damaged. The name in each key is an archive's sum.

	// rebuilds holds the key of each package whose next build is one that Rebuild has queued.
	rebuilds sync.Map

	mu    sync.Mutex
	tasks map[*task]struct{}
}

// A task is a fetch or a build that is in progress. It is cancelled if its package changes.
type task struct {
	pkg      *v1.Package // The package as it was when the task started.
	taskType taskType
	cancel   context.CancelFunc
}

type taskType int

const (
	fetchTask taskType = iota
	buildTask
)

// New returns a controller, which does nothing until Run is called.
func New(opts Options) *Controller {
	c := &Controller{Options: opts, tasks: map[*task]struct{}{}}
	c.local = reconcile.NewLoop(c.Log, c.reconcile)
	c.downloads = reconcile.NewLoop(c.Log, c.reconcile)
	c.builds = reconcile.NewLoop(c.Log, c.runBuild)
	c.repairs = reconcile.NewLoop(c.Log, c.repairArchive)
	c.View.Packages.OnChange(c.onPackageChange)
	c.View.Environments.OnChange(c.onEnvironmentChange)
	return c
}

// Run reconciles packages until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { c.local.Run(ctx, 4) })
	wg.Go(func() { c.downloads.Run(ctx, 8) })
	wg.Go(func() { c.builds.Run(ctx, int(c.Limits.Builds.Max)) })
	wg.Go(func() { c.repairs.Run(ctx, 1) })
	wg.Wait()
}

func (c *Controller) onEnvironmentChange(old, env *v1.Environment) {
	if env == nil {
		return
	}
	if old == nil || old.Generation != env.Generation || old.UID != env.UID {
		c.local.Add(c.View.Packages.Using(kind.Environment, store.KeyOf(env))...)
	}
}

func (c *Controller) onPackageChange(old, pkg *v1.Package) {
	if old != nil {
		hasSameSpec := pkg != nil && old.UID == pkg.UID && old.Generation == pkg.Generation
		if hasSameSpec && !isRequeued(old, pkg) {
			return
		}
		c.cancelTasks(old, hasSameSpec)
	}
	if pkg != nil {
		c.loopFor(pkg).Add(store.KeyOf(pkg))
	}
}

// isRequeued reports whether a change of status has queued a package for a new build, which makes any running build obsolete.
// That happens when a user asks for a rebuild, and when the environment's builder changes.
func isRequeued(old, pkg *v1.Package) bool {
	becamePending := pkg.Status.BuildStatus == v1.BuildPending && old.Status.BuildStatus != v1.BuildPending
	return becamePending || old.Status.BuildKey != pkg.Status.BuildKey
}

// loopFor returns the loop that should reconcile a package.
func (c *Controller) loopFor(pkg *v1.Package) *reconcile.Loop {
	if strings.HasPrefix(kind.CodeOf(pkg).URL, "http") {
		return c.downloads
	}
	return c.local
}

// cancelTasks cancels the builds and fetches of archives that were started for a package before it was changed or deleted.
// If buildsOnly is true, a fetch is left to finish.
func (c *Controller) cancelTasks(old *v1.Package, buildsOnly bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for t := range c.tasks {
		isObsolete := t.pkg.UID == old.UID && t.pkg.Generation <= old.Generation
		if isObsolete && (t.taskType == buildTask || !buildsOnly) {
			t.cancel()
		}
	}
}

// startTask registers a task for pkg. The context that it returns ends after the timeout, or when cancelTasks cancels the task.
// The caller must call end when the task is done.
func (c *Controller) startTask(ctx context.Context, pkg *v1.Package, taskType taskType, timeout time.Duration) (_ context.Context, end func()) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	t := &task{pkg: pkg, taskType: taskType, cancel: cancel}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tasks[t] = struct{}{}
	return ctx, func() {
		cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.tasks, t)
	}
}

func (c *Controller) reconcile(ctx context.Context, key store.Key) error {
	pkg := c.View.Packages.Get(key)
	if pkg == nil {
		return nil
	}
	isReadyDeployment := !kind.IsSource(pkg) && condition.Ready(pkg).IsTrue()
	if isReadyDeployment && !c.isArchiveMissing(ctx, pkg, pkg.Status.ContentHash) {
		return nil
	}
	if state := checkSpec(pkg); !state.IsTrue() {
		return c.markFailed(ctx, pkg, state)
	}

	fetchCtx, endTask := c.startTask(ctx, pkg, fetchTask, downloadTimeout)
	defer endTask()
	digest, err := c.ensureArchive(fetchCtx, pkg)
	if errors.Is(fetchCtx.Err(), context.Canceled) {
		return nil
	}
	if err != nil {
		writeErr := c.markFailed(ctx, pkg, condition.False(v1.ReasonFetchFailed, "%v", err))
		if errors.As(err, new(*permanentError)) {
			return writeErr
		}
		return errors.Join(writeErr, err) // Returning err makes the loop retry the fetch.
	}
	if kind.IsSource(pkg) {
		return c.planBuild(ctx, pkg, digest)
	}
	return c.writeStatus(ctx, pkg, v1.PackageStatus{BuildStatus: v1.BuildNone, ContentHash: digest}, condition.True)
}

// checkSpec returns a True condition if a package is valid and its type of archive is supported.
func checkSpec(pkg *v1.Package) condition.State {
	valid := condition.Valid(pkg)
	if valid.IsTrue() && kind.CodeOf(pkg).Type == v1.ArchiveOCI {
		return condition.False(v1.ReasonUnsupported, "Stoke does not read code from OCI images; give it as a literal or by URL")
	}
	return valid
}

func (c *Controller) markFailed(ctx context.Context, pkg *v1.Package, ready condition.State) error {
	return c.writeStatus(ctx, pkg, v1.PackageStatus{BuildStatus: v1.BuildFailed, BuildLog: ready.Message}, ready)
}

// writeStatus replaces a package's status and sets its Ready condition.
// The status's timestamp changes only when the Ready condition does.
func (c *Controller) writeStatus(ctx context.Context, pkg *v1.Package, status v1.PackageStatus, ready condition.State) error {
	_, err := reconcile.UpdateStatus(ctx, c.View, pkg, func(edited *v1.Package) {
		status.Conditions = edited.Status.Conditions
		status.LastUpdateTimestamp = edited.Status.LastUpdateTimestamp
		if condition.Ready(pkg) != ready {
			status.LastUpdateTimestamp = metav1.Now()
		}
		edited.Status = status
		condition.Set(&edited.Status.Conditions, edited, v1.ConditionReady, ready)
	})
	return err
}
