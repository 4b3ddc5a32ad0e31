package builder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/secrets"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// logWriteInterval is how often a running build's log is written to the package's status.
const logWriteInterval = 500 * time.Millisecond

// A Runner starts builders. Each backend implements it.
type Runner interface {
	// Recipe returns the name of the built-in runtime whose build steps env uses, or "" if env has a custom builder.
	// It returns an error if the backend cannot build for env.
	Recipe(env *v1.Environment) (string, error)
	// DescribeRuntime returns what a build must know about env's runtime.
	DescribeRuntime(env *v1.Environment) agent.TargetRuntime
	// WithBuilder starts env's builder, and calls work with a connection to the agent in it. The connection breaks when ctx ends.
	// If work returns [agent.ErrLost], WithBuilder returns the cause where it can find one.
	// WithBuilder may call logLine to add a line to the build's log.
	WithBuilder(ctx context.Context, env *v1.Environment, logLine func(line string), work func(conn io.ReadWriter) error) error
	// Preload prepares a build's output so that env's runtimes can load it quickly. It may do nothing.
	Preload(ctx context.Context, env *v1.Environment, namespace, sum string)
}

// ErrInterrupted is wrapped by a Runner's error when the builder failed for a reason unrelated to the code being built.
// An interrupted build is retried until the build timeout.
var ErrInterrupted = errors.New("the build was interrupted")

// A build is one run of a package's build.
type build struct {
	*Controller
	pkg *v1.Package
	env *v1.Environment
	log buildLog
	// isRebuild is set if a user has asked for the build although its inputs are unchanged.
	isRebuild bool
}

// needsBuild reports whether a package's status records a pending or running build of its current spec.
func needsBuild(pkg *v1.Package) bool {
	isUnfinished := pkg.Status.BuildStatus == v1.BuildPending || pkg.Status.BuildStatus == v1.BuildRunning
	return isUnfinished && condition.IsCurrent(pkg) && pkg.Status.SourceHash != ""
}

// runBuild runs a build that planBuild has queued, and writes the outcome to the package's status.
func (c *Controller) runBuild(ctx context.Context, key store.Key) error {
	pkg := c.View.Packages.Get(key)
	if pkg == nil || !needsBuild(pkg) {
		return nil
	}
	env := c.View.Environments.Get(store.SameNamespace(pkg, pkg.Spec.Environment.Name))
	if env == nil || buildKeyOf(pkg, env, pkg.Status.SourceHash) != pkg.Status.BuildKey {
		// The environment has changed since the build was queued, so plan the build again.
		c.loopFor(pkg).Add(key)
		return nil
	}
	b := &build{Controller: c, pkg: pkg, env: env}
	_, b.isRebuild = c.rebuilds.LoadAndDelete(key)

	// No change to the package can be missed. A change before this point makes the status write fail,
	// and a later change cancels buildCtx.
	buildCtx, endTask := c.startTask(ctx, pkg, buildTask, c.Timeout)
	defer endTask()
	if err := c.writeStatus(ctx, pkg, b.statusWithLog(pkg, v1.BuildRunning, ""), condition.Progressing("building")); err != nil {
		return err
	}

	stopReportingLog := b.startReportingLog(buildCtx)
	digest, err := b.executeWithRetry(buildCtx)
	stopReportingLog()
	b.log.flush()
	switch {
	case errors.Is(buildCtx.Err(), context.Canceled):
		return nil
	case err == nil:
		c.Runner.Preload(buildCtx, env, pkg.Namespace, blob.Sum(digest))
		return b.report(ctx, v1.BuildSucceeded, digest, condition.True)
	case buildCtx.Err() != nil:
		err = fmt.Errorf("it took over %v (the server's --build-timeout)", c.Timeout)
	}
	return b.report(ctx, v1.BuildFailed, "", condition.False(v1.ReasonBuildFailed, "the build failed: %v", err))
}

// statusWithLog returns a copy of pkg's status, updated with the build status, the output's digest and the log so far.
func (b *build) statusWithLog(pkg *v1.Package, buildStatus, digest string) v1.PackageStatus {
	status := pkg.Status
	status.BuildStatus = buildStatus
	status.ContentHash = digest
	status.BuildLog = b.log.String()
	return status
}

// report writes the build's progress to the package's status, and retries if the write conflicts.
// It writes nothing if the build has become obsolete.
func (b *build) report(ctx context.Context, buildStatus, digest string, ready condition.State) error {
	backoff := retry.Backoff{First: 5 * time.Millisecond, Max: 5 * time.Second}
	for {
		latest := b.View.Packages.Get(store.KeyOf(b.pkg))
		if b.isObsolete(latest) {
			return nil
		}
		err := b.writeStatus(ctx, latest, b.statusWithLog(latest, buildStatus, digest), ready)
		pause := backoff.Next()
		if !apierrors.IsConflict(err) || pause == backoff.Max {
			return err
		}
		time.Sleep(pause) // Wait for the view to receive the conflicting write.
	}
}

// isObsolete reports whether the package has been deleted, changed or queued for another build since this build started.
func (b *build) isObsolete(latest *v1.Package) bool {
	if latest == nil || latest.UID != b.pkg.UID || latest.Generation != b.pkg.Generation {
		return true
	}
	return latest.Status.BuildKey != b.pkg.Status.BuildKey || latest.Status.BuildStatus != v1.BuildRunning
}

// startReportingLog starts a goroutine that writes the log to the package's status at intervals, until stop is called.
func (b *build) startReportingLog(ctx context.Context) (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-time.After(logWriteInterval):
				// A failed write loses nothing, because each write contains the whole log.
				_ = b.report(ctx, v1.BuildRunning, "", condition.Progressing("building"))
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		wg.Wait()
	}
}

// executeWithRetry calls execute, and calls it again after each interruption until ctx ends.
func (b *build) executeWithRetry(ctx context.Context) (digest string, err error) {
	backoff := retry.Backoff{First: time.Second, Max: time.Minute}
	for {
		digest, err = b.execute(ctx)
		if !errors.Is(err, ErrInterrupted) || ctx.Err() != nil {
			return digest, err
		}
		pause := backoff.Next()
		b.log.flush()
		fmt.Fprintf(&b.log, "%v; trying again in %v\n", err, pause)
		if !retry.Sleep(ctx, pause) {
			return digest, err
		}
	}
}

// execute sends the package's source to a builder, stores the build's output, and returns the output's digest.
func (b *build) execute(ctx context.Context) (digest string, err error) {
	job, err := b.newJob()
	if err != nil {
		return "", err
	}
	source, sourceInfo, err := b.Blobs.Open(ctx, b.pkg.Namespace, blob.Sum(b.pkg.Status.SourceHash))
	if err != nil {
		return "", fmt.Errorf("cannot read the source: %w", err)
	}
	defer source.Close()
	verified := blob.Verify(io.NewSectionReader(source, 0, sourceInfo.Size), sourceInfo.Sum)
	if _, err := io.Copy(io.Discard, verified); err != nil {
		return "", fmt.Errorf("the stored source is damaged; deploy it again: %w", err)
	}
	job.Size = sourceInfo.Size

	var outputSum string
	storeOutput := func(output io.Reader, size int64) error {
		if err := b.Limits.Archive.Check(size); err != nil {
			return err
		}
		info, err := b.Blobs.Put(ctx, b.pkg.Namespace, output)
		outputSum = info.Sum
		return err
	}
	logLine := func(line string) { fmt.Fprintln(&b.log, line) }
	err = b.Runner.WithBuilder(ctx, b.env, logLine, func(conn io.ReadWriter) error {
		return agent.Build(conn, job, source, &b.log, storeOutput)
	})
	if err == nil {
		err = b.checkArchive(ctx, b.pkg.Namespace, outputSum)
	}
	if errors.As(err, new(*limit.ExceededError)) {
		err = fmt.Errorf("its result is %w", err)
	}
	return blob.Digest(outputSum), err
}

// newJob returns the job to send to the agent. The caller must set the job's Size.
func (b *build) newJob() (agent.Job, error) {
	recipe, err := b.Runner.Recipe(b.env)
	if err != nil {
		return agent.Job{}, err
	}
	// A variable that the environment sets for its builder overrides the server's variable of the same name.
	variables := map[string]string{}
	maps.Copy(variables, b.Variables)
	if container := b.env.Spec.Builder.Container; container != nil {
		for _, variable := range container.Env {
			delete(variables, variable.Name)
		}
	}
	// The package's own variables override both.
	ownVariables, err := secrets.ResolveBuildVariables(b.View, b.pkg)
	if err != nil {
		return agent.Job{}, err
	}
	maps.Copy(variables, ownVariables)
	return agent.Job{
		Recipe:         recipe,
		Target:         b.Runner.DescribeRuntime(b.env),
		InstallsAfresh: b.isRebuild,
		Command:        buildCommandOf(b.pkg, b.env),
		Filename:       b.pkg.Spec.Source.Filename,
		Variables:      variables,
		Packed:         b.env.Spec.KeepArchive,
		Unpacked:       b.Limits.UnpackedSize.Max,
		Files:          b.Limits.ArchiveFiles.Max,
	}, nil
}
