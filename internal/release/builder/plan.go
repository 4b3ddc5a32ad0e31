package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file decides whether a source package needs to be built. Earlier builds are known only from packages' statuses,
// so a restarted server continues where it stopped.

// maxRebuildAttempts is how many times Rebuild tries its status write.
// The write can conflict with a running build, which writes its log to the same status.
const maxRebuildAttempts = 10

// waitingForBuild is the Ready state of a package whose build is queued.
var waitingForBuild = condition.Progressing("waiting for its turn to be built")

func buildCommandOf(pkg *v1.Package, env *v1.Environment) string {
	return cmp.Or(pkg.Spec.BuildCommand, env.Spec.Builder.Command)
}

// buildKeyOf returns a hash of a build's inputs. Builds with equal keys can share their output.
// The hash does not cover the versions of the build tools.
func buildKeyOf(pkg *v1.Package, env *v1.Environment, sourceDigest string) string {
	builder := env.Spec.Builder
	builder.Command = buildCommandOf(pkg, env)
	builder.Image = cmp.Or(builder.Image, env.Spec.Runtime.Image)
	inputs := []any{sourceDigest, pkg.Spec.Source.Filename, builder, env.Spec.KeepArchive}
	// The key is stored, so a package without variables must keep the key that it has.
	if len(pkg.Spec.BuildEnv)+len(pkg.Spec.BuildEnvFrom) > 0 {
		inputs = append(inputs, pkg.Spec.BuildEnv, pkg.Spec.BuildEnvFrom)
	}
	encoded, _ := json.Marshal(inputs) // Marshal cannot fail, because these values were decoded from JSON.
	return fmt.Sprintf("%.16x", sha256.Sum256(encoded))
}

// planBuild queues a build of a source package, unless an earlier build with the same inputs has an outcome to reuse.
func (c *Controller) planBuild(ctx context.Context, pkg *v1.Package, sourceDigest string) error {
	env, err := EnsureEnvironment(ctx, c.View, store.SameNamespace(pkg, pkg.Spec.Environment.Name))
	if err != nil {
		return err
	}
	pending := v1.PackageStatus{BuildStatus: v1.BuildPending, SourceHash: sourceDigest}
	if env == nil {
		if condition.Ready(pkg).IsTrue() {
			return nil // A package that has been built stays ready when its environment is deleted.
		}
		notFound := condition.False(v1.ReasonEnvironmentNotFound, "environment %s, which builds it, does not exist", pkg.Spec.Environment.Name)
		return c.writeStatus(ctx, pkg, pending, notFound)
	}
	pending.BuildKey = buildKeyOf(pkg, env, sourceDigest)

	write := func(status v1.PackageStatus, ready condition.State) error {
		status.ObservedEnvironmentGeneration = env.Generation
		return c.writeStatus(ctx, pkg, status, ready)
	}
	if digest := offeredOutput(pkg, pending.BuildKey); digest != "" && !c.isArchiveMissing(ctx, pkg, digest) {
		reused := pending
		reused.BuildStatus = v1.BuildSucceeded
		reused.ContentHash = digest
		reused.BuildLog = c.logOfBuild(pkg, pending.BuildKey)
		return write(reused, condition.True)
	}
	// earlier is the package whose status records a build with the same inputs. It may be pkg itself, or nil.
	earlier := pkg
	if pkg.Status.BuildKey != pending.BuildKey {
		earlier = c.findBuiltPackage(pkg, pending.BuildKey)
	}
	if earlier != nil {
		switch {
		case earlier.Status.BuildStatus == v1.BuildSucceeded && !c.isArchiveMissing(ctx, pkg, earlier.Status.ContentHash):
			return write(earlier.Status, condition.True)
		case earlier.Status.BuildStatus == v1.BuildFailed && condition.IsCurrent(pkg):
			return write(pkg.Status, condition.Ready(pkg))
		case earlier.Status.BuildStatus == v1.BuildRunning && condition.IsCurrent(pkg):
			c.builds.Add(store.KeyOf(pkg)) // A restart of the server may have interrupted the build.
			return write(pkg.Status, condition.Ready(pkg))
		}
	}
	if _, err := c.Runner.Recipe(env); err != nil {
		unsupported := condition.False(v1.ReasonUnsupported, "environment %s cannot build it: %v", env.Name, err)
		return write(v1.PackageStatus{BuildStatus: v1.BuildFailed}, unsupported)
	}
	err = write(pending, waitingForBuild)
	c.builds.Add(store.KeyOf(pkg))
	return err
}

// OfferOutput returns the value of [kind.BuiltAnnotation] that offers a package's output to another package.
// It returns "" unless the package has been built.
func OfferOutput(built *v1.Package) string {
	if built.Status.BuildStatus != v1.BuildSucceeded || !condition.Ready(built).IsTrue() {
		return ""
	}
	return built.Status.BuildKey + " " + built.Status.ContentHash
}

// offeredOutput returns the digest that a package is offered for a build key that is new to the package, or "".
// A rebuild keeps the package's build key, so it ignores the offer.
func offeredOutput(pkg *v1.Package, buildKey string) string {
	offeredKey, digest := kind.ParseBuilt(pkg.Annotations[kind.BuiltAnnotation])
	if offeredKey != buildKey || pkg.Status.BuildKey == buildKey {
		return ""
	}
	return digest
}

// logOfBuild returns the log of another package's successful build with a build key, or "".
func (c *Controller) logOfBuild(pkg *v1.Package, buildKey string) string {
	if other := c.findBuiltPackage(pkg, buildKey); other != nil {
		return other.Status.BuildLog
	}
	return ""
}

// findBuiltPackage returns a package that has the same environment as pkg and was built successfully with buildKey.
// It returns nil if there is no such package.
func (c *Controller) findBuiltPackage(pkg *v1.Package, buildKey string) *v1.Package {
	for _, key := range c.View.Packages.Using(kind.Environment, store.SameNamespace(pkg, pkg.Spec.Environment.Name)) {
		other := c.View.Packages.Get(key)
		if other != nil && other.Status.BuildKey == buildKey && other.Status.BuildStatus == v1.BuildSucceeded {
			return other
		}
	}
	return nil
}

// Rebuild queues a new build of a source package, even if none of the build's inputs has changed.
func (c *Controller) Rebuild(ctx context.Context, key store.Key) error {
	var writeErr error
	for range maxRebuildAttempts {
		stored, err := c.View.Store().Get(ctx, kind.Package, key)
		if err != nil {
			return err
		}
		pkg := stored.(*v1.Package)
		if !kind.IsSource(pkg) {
			const format = "package %s has a deployment archive, so it is not built; give it a source alone with 'stoke pkg update --src'"
			return apierrors.NewBadRequest(fmt.Sprintf(format, key.Name))
		}
		c.rebuilds.Store(key, true)
		writeErr = c.writeStatus(ctx, pkg, v1.PackageStatus{BuildStatus: v1.BuildPending, BuildKey: pkg.Status.BuildKey}, waitingForBuild)
		if !apierrors.IsConflict(writeErr) {
			break
		}
	}
	// Queue the package explicitly. If its build was already pending, the status write does not queue it.
	c.downloads.Add(key)
	return writeErr
}
