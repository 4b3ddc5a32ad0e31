package rollout

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// This file plans rollbacks. A function goes back to one of its versions. A project goes back through the journals of its releases.

// chooseRollbackTarget returns the name of the version, or the number of the release, that a rollback restores.
func (c *Controller) chooseRollbackTarget(ctx context.Context, q *request) (string, error) {
	requested := q.Spec.Rollback.To
	if function, ok := q.function(); ok {
		version, err := c.Functions.RollbackVersion(ctx, function, requested)
		if err != nil {
			return "", err
		}
		return version.Name, nil
	}
	if !q.keepsHistory() {
		return "", fail(v1.ReasonInvalid, "only a project, a spec directory or a function can be rolled back")
	}
	var target *v1.Release
	var err error
	if requested == "" {
		target, err = c.previousRelease(q.subject)
	} else {
		target, err = c.numberedRelease(q.subject, requested)
	}
	if err != nil {
		return "", err
	}
	return strconv.Itoa(target.Spec.Number), nil
}

// succeededReleases returns the releases that have changed a subject, oldest first.
func (c *Controller) succeededReleases(subject store.Key) []*v1.Release {
	return slices.DeleteFunc(c.View.ReleasesOf(subject), func(r *v1.Release) bool { return r.Status.Phase != v1.ReleaseSucceeded })
}

// numberedRelease returns the release of a subject that a user names by its number, if a rollback can go back to it.
func (c *Controller) numberedRelease(subject store.Key, number string) (*v1.Release, error) {
	number = strings.TrimPrefix(number, subject.Name+"-")
	for _, release := range c.View.ReleasesOf(subject) {
		if strconv.Itoa(release.Spec.Number) != number {
			continue
		}
		if !release.HasEnded() || release.Status.Phase == v1.ReleaseFailed {
			return nil, fail(v1.ReasonInvalid, "release %s has not taken effect, so there is nothing to go back to; see 'stoke releases'", release.Name)
		}
		return release, nil
	}
	return nil, fail(v1.ReasonInvalid, "%s has no release %s in namespace %s; see 'stoke releases'", subject.Name, number, subject.Namespace)
}

// previousRelease returns the release that was in effect before the release that is in effect now.
// If a newer release is still running, it returns the release that is in effect, so that the rollback only abandons the newer release.
func (c *Controller) previousRelease(subject store.Key) (*v1.Release, error) {
	succeeded := c.succeededReleases(subject)
	if len(succeeded) == 0 {
		return nil, fail(v1.ReasonInvalid, "no release of %s has taken effect in namespace %s", subject.Name, subject.Namespace)
	}
	isDeploying := func(r *v1.Release) bool { return !r.HasEnded() && r.Spec.Rollback == nil }
	if slices.ContainsFunc(c.View.ReleasesOf(subject), isDeploying) {
		return succeeded[len(succeeded)-1], nil
	}
	// After a rollback, the release in effect is the release that the rollback restored. So a second rollback goes further back.
	// For example, after releases 1, 2 and 3, and release 4 that went back to 2, the result is release 1.
	latestInEffect := succeeded[len(succeeded)-1].Spec.Number
	for i, release := range slices.Backward(succeeded) {
		switch {
		case release.Spec.Number > latestInEffect:
			continue
		case release.Spec.Rollback != nil && release.Spec.Rollback.To != "":
			latestInEffect, _ = strconv.Atoi(release.Spec.Rollback.To) // The server has put a number there.
		case i > 0:
			return succeeded[i-1], nil
		}
	}
	return nil, fail(v1.ReasonInvalid, "%s has no release from before release %d in namespace %s", subject.Name, latestInEffect, subject.Namespace)
}

// addRollback adds the entries that take the request's subject back to its target.
func (p *plan) addRollback(ctx context.Context) error {
	target, err := p.chooseRollbackTarget(ctx, p.request)
	if apierrors.IsNotFound(err) {
		return fail(v1.ReasonFunctionNotFound, "%v", err)
	}
	if err != nil {
		return err
	}
	if function, ok := p.request.function(); ok {
		return p.addFunctionRollback(function, target)
	}
	number, _ := strconv.Atoi(target) // chooseRollbackTarget has formatted it.
	return p.addProjectRollback(ctx, number)
}

// addProjectRollback reverts the releases after a target, from the newest to the oldest.
func (p *plan) addProjectRollback(ctx context.Context, target int) error {
	succeeded := p.succeededReleases(p.request.subject)
	// Each journal names the release before it. If that release is not next in the list, it has been deleted.
	nextToRevert := 0
	for _, release := range slices.Backward(succeeded) {
		if release.Spec.Number <= target || release.Spec.Number < nextToRevert {
			break
		}
		entries, follows, err := p.readJournal(ctx, release)
		if err != nil {
			return err
		}
		for _, written := range entries {
			if err := p.planRevert(written); err != nil {
				return err
			}
		}
		nextToRevert = follows
	}
	if nextToRevert > target {
		return fail(v1.ReasonInvalid, "release %d has been deleted, so %s cannot go back past it", nextToRevert, p.request.subject.Name)
	}
	p.dropObjectsOfMissingFunctions()
	return nil
}

// planRevert makes the plan take back what one entry of a journal did.
func (p *plan) planRevert(written *entry) (err error) {
	if !written.isChange() && len(written.OldAnnotations) == 0 {
		return nil
	}
	if err := checkNamespace(p.request.Caller, written.objectID); err != nil {
		return err
	}
	current := p.result(written.objectID)
	// Someone may have deleted the object since, created it again, or moved it to another project. That is not the release's doing.
	if (current == nil) != (written.after == nil) || (current != nil && !haveSameSource(current, written.after)) {
		return nil
	}
	e := p.entryFor(written.objectID)
	e.isRequested = true
	if written.kind == kind.Package {
		e.NewAnnotations = written.OldAnnotations
	}
	switch {
	case written.before == nil || written.after == nil:
		e.after = written.before
	case written.kind.IsCore():
		// A value that has been changed since, such as a password that was rotated, must not go back.
		e.after, err = setFieldsUnlessChanged(e.after, written.after, written.before)
	default:
		e.after, err = overwriteFields(e.after, written.after, written.before)
	}
	return err
}

// haveSameSource reports whether two objects belong to the same project or spec directory, or both belong to none.
func haveSameSource(a, b v1.Object) bool {
	return a.GetLabels()[kind.ProjectLabel] == b.GetLabels()[kind.ProjectLabel] &&
		a.GetAnnotations()[kind.SpecDirectoryAnnotation] == b.GetAnnotations()[kind.SpecDirectoryAnnotation]
}

// dropObjectsOfMissingFunctions keeps a rollback from creating the package or the route of a function that stays deleted.
func (p *plan) dropObjectsOfMissingFunctions() {
	for _, e := range p.entries {
		if e.before != nil || e.after == nil || kind.Owner(e.after) == "" {
			continue
		}
		if p.result(idFor(e.after, kind.Reference{Kind: kind.Function, Name: kind.Owner(e.after)})) == nil {
			e.after = nil
		}
	}
}

// addFunctionRollback gives a function the spec that is recorded in a version. The function keeps its live settings.
func (p *plan) addFunctionRollback(key store.Key, versionName string) error {
	e := p.entryFor(objectID{kind.Function, key})
	version := p.View.Versions.Get(store.Key{Namespace: key.Namespace, Name: versionName})
	if e.before == nil || version == nil {
		return fail(v1.ReasonVersionNotFound, "%s or its version %s has been deleted", e, versionName)
	}
	before := e.before.(*v1.Function)
	after := before.DeepCopy()
	after.Spec = release.WithLiveSettings(*version.Spec.Snapshot.DeepCopy(), after.Spec)
	if versioning := after.Spec.Versioning; versioning != nil && versioning.Canary != nil && versioning.Canary.From != "" {
		versioning.Canary = nil // This canary applied only to the release that is being undone.
	}
	e.after = after
	e.isRequested = true
	e.PinsVersion = true
	e.Version = version.Name

	currentPackage, _ := p.current(packageOf(before)).(*v1.Package)
	if !kind.IsContainer(&after.Spec) {
		after.Spec.Package.PackageRef.Name = p.findOrAddPackage(version, currentPackage)
	}
	if currentPackage != nil && kind.IsCreatedFor(currentPackage, key.Name) {
		p.deleteIfUnused(idOf(currentPackage))
	}
	return nil
}

// findOrAddPackage returns the name of a package that holds a version's code. It tries the function's current package,
// which may be nil, and then the version's original package. If neither holds the code, it adds a package to the plan.
func (p *plan) findOrAddPackage(version *v1.FunctionVersion, current *v1.Package) string {
	spec := &version.Spec
	original := p.View.Packages.Get(store.SameNamespace(version, spec.Snapshot.Package.PackageRef.Name))
	for _, pkg := range []*v1.Package{current, original} {
		if pkg != nil && !kind.IsStaged(pkg) && holdsCodeOf(pkg, version) {
			return pkg.Name
		}
	}

	pkg := &v1.Package{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: version.Namespace,
			Name:      spec.FunctionName + "-" + uuid.NewString(),
			Labels:    map[string]string{kind.DeployedLabel: spec.FunctionName},
		},
		Spec: v1.PackageSpec{
			Environment: spec.Snapshot.Environment,
			Deployment:  v1.Archive{URL: v1.UploadedArchivePrefix + blob.Sum(spec.PackageDigest), Filename: spec.Filename},
		},
	}
	if current != nil {
		// This package is never built, but the next deploy reuses its build command.
		pkg.Spec.BuildCommand = current.Spec.BuildCommand
	}
	pkg.Default()
	e := p.entryFor(idOf(pkg))
	e.after = userState(pkg)
	e.isRequested = true
	return pkg.Name
}

// holdsCodeOf reports whether a package is ready and has the same archive as a version.
func holdsCodeOf(pkg *v1.Package, version *v1.FunctionVersion) bool {
	return condition.Ready(pkg).IsTrue() &&
		pkg.Status.ContentHash == version.Spec.PackageDigest &&
		pkg.Spec.Deployment.Filename == version.Spec.Filename
}
