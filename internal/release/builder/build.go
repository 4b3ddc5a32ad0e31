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
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// logInterval is how often a running build's log is written to the status.
const logInterval = 500 * time.Millisecond

// A Runner starts builders on one backend.
type Runner interface {
	// Recipe names the built-in runtime whose builder env has, or nothing if it has
	// one of its own. The error says why the backend cannot build for it.
	Recipe(env *v1.Environment) (string, error)
	// WithBuilder calls work with a connection to an agent in env's builder, which breaks
	// when ctx ends. It explains [agent.ErrLost] if it can. It may call note to add a line to the build's log.
	WithBuilder(ctx context.Context, env *v1.Environment, note func(line string), work func(conn io.ReadWriter) error) error
	// Stage may put what a build has made where env's runtimes load it fastest.
	Stage(ctx context.Context, env *v1.Environment, namespace, sum string)
}

// ErrInterrupted marks a runner's error as one that says nothing of the build, which is tried again while it has time.
var ErrInterrupted = errors.New("the build was interrupted")

// A run is one build of a package.
type run struct {
	*Controller
	pkg *v1.Package
	env *v1.Environment
	log buildLog
}

// build runs the build that plan has queued.
func (c *Controller) build(ctx context.Context, key store.Key) error {
	pkg := c.View.Packages.Get(key)
	if pkg == nil || !condition.IsCurrent(pkg) || pkg.Status.SourceHash == "" || (pkg.Status.BuildStatus != v1.BuildPending && pkg.Status.BuildStatus != v1.BuildRunning) {
		return nil
	}
	r := &run{Controller: c, pkg: pkg, env: c.View.Environments.Get(store.Beside(pkg, pkg.Spec.Environment.Name))}
	if r.env == nil || buildKeyOf(pkg, r.env, pkg.Status.SourceHash) != pkg.Status.BuildKey {
		c.loopFor(pkg).Add(key)
		return nil
	}
	// This write fails if the package has changed since it was read, and later changes cancel the work.
	work, end := c.begin(ctx, pkg, true, c.Timeout)
	defer end()
	if err := c.write(ctx, pkg, r.status(pkg, v1.BuildRunning, ""), condition.Progressing("building")); err != nil {
		return err
	}

	stop := r.reportLog(work)
	digest, err := r.execute(work)
	for pause := time.Second; errors.Is(err, ErrInterrupted) && work.Err() == nil; pause = min(2*pause, time.Minute) {
		r.log.flush()
		fmt.Fprintf(&r.log, "%v; trying again in %v\n", err, pause)
		select {
		case <-time.After(pause):
			digest, err = r.execute(work)
		case <-work.Done():
		}
	}
	stop()
	r.log.flush()
	switch {
	case errors.Is(work.Err(), context.Canceled):
		return nil
	case err == nil:
		c.Runner.Stage(work, r.env, pkg.Namespace, blob.Sum(digest))
		return r.report(ctx, v1.BuildSucceeded, digest, condition.True)
	case work.Err() != nil:
		err = fmt.Errorf("it took over %v (the server's --build-timeout)", c.Timeout)
	}
	return r.report(ctx, v1.BuildFailed, "", condition.False(v1.ReasonBuildFailed, "the build failed: %v", err))
}

func (r *run) status(now *v1.Package, outcome, digest string) v1.PackageStatus {
	status := now.Status
	status.BuildStatus, status.ContentHash, status.BuildLog = outcome, digest, r.log.String()
	return status
}

// report writes the status, unless the package has come to want another build.
func (r *run) report(ctx context.Context, outcome, digest string, ready condition.State) error {
	for pause := 5 * time.Millisecond; ; pause *= 2 {
		now := r.View.Packages.Get(store.KeyOf(r.pkg))
		if now == nil || now.UID != r.pkg.UID || now.Generation != r.pkg.Generation ||
			now.Status.BuildKey != r.pkg.Status.BuildKey || now.Status.BuildStatus != v1.BuildRunning {
			return nil
		}
		if err := r.write(ctx, now, r.status(now, outcome, digest), ready); !apierrors.IsConflict(err) || pause > 5*time.Second {
			return err
		}
		time.Sleep(pause) // for the view to catch up
	}
}

// reportLog keeps the status up to date with the log, until it is stopped.
func (r *run) reportLog(ctx context.Context) (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-time.After(logInterval):
				_ = r.report(ctx, v1.BuildRunning, "", condition.Progressing("building")) // the next one has it all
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

// execute returns the digest of what the build made.
func (r *run) execute(ctx context.Context) (digest string, err error) {
	job := agent.Job{
		Command: commandOf(r.pkg, r.env), Filename: r.pkg.Spec.Source.Filename, Variables: maps.Clone(r.Variables),
		Packed: r.env.Spec.KeepArchive, Unpacked: r.Limits.Unpacked.Max, Files: r.Limits.Files.Max,
	}
	if own := r.env.Spec.Builder.Container; own != nil {
		for _, v := range own.Env {
			delete(job.Variables, v.Name)
		}
	}
	if job.Recipe, err = r.Runner.Recipe(r.env); err != nil {
		return "", err
	}
	source, info, err := r.Blobs.Open(ctx, r.pkg.Namespace, blob.Sum(r.pkg.Status.SourceHash))
	if err != nil {
		return "", fmt.Errorf("cannot read the source: %w", err)
	}
	defer source.Close()
	if _, err := io.Copy(io.Discard, blob.Verify(io.NewSectionReader(source, 0, info.Size), info.Sum)); err != nil {
		return "", fmt.Errorf("the stored source is damaged; deploy it again: %w", err)
	}
	job.Size = info.Size

	note := func(line string) { fmt.Fprintln(&r.log, line) }
	err = r.Runner.WithBuilder(ctx, r.env, note, func(conn io.ReadWriter) error {
		return agent.Build(conn, job, source, &r.log, func(result io.Reader, size int64) (err error) {
			if err = r.Limits.Archive.Check(size); err == nil {
				info, err = r.Blobs.Put(ctx, r.pkg.Namespace, result)
			}
			return err
		})
	})
	if err == nil {
		err = r.inspect(ctx, r.pkg.Namespace, info.Sum)
	}
	if errors.As(err, new(*limit.Exceeded)) {
		err = fmt.Errorf("its result is %w", err)
	}
	return blob.Digest(info.Sum), err
}
