package dump

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/apply"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
)

// A RestoreRequest asks for a dump to be loaded into a server.
type RestoreRequest struct {
	Path string
	// Namespace, if set, is the namespace to restore into. The dump must then hold only one namespace.
	Namespace string
	// DryRun writes nothing.
	DryRun bool
}

// Restore loads a dump, waits until it is in effect, and returns the plan that it followed.
// It overwrites stored objects that have the same names, and leaves other objects alone. It writes nothing if the file is damaged.
func Restore(ctx context.Context, s *remote.Session, request RestoreRequest) (apply.Plan, error) {
	file, size, err := project.OpenSized(request.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	dump, err := Open(file, size)
	if err != nil {
		return nil, fmt.Errorf("%s %w", request.Path, err)
	}
	for _, name := range dump.Skipped {
		s.Warnf("%s is of a kind that Stoke does not run, and is skipped", name)
	}
	if request.Namespace != "" {
		if err := moveToNamespace(dump.Objects, request.Namespace); err != nil {
			return nil, err
		}
	}

	r := &restorer{Session: s, dump: dump, versions: map[store.Key][]*v1.FunctionVersion{}, uploaded: map[store.Key]bool{}}
	var objects []v1.Object
	for _, obj := range dump.Objects {
		if version, ok := obj.(*v1.FunctionVersion); ok {
			function := store.SameNamespace(version, version.Spec.FunctionName)
			r.versions[function] = append(r.versions[function], version)
		} else {
			objects = append(objects, obj)
		}
	}
	plan, err := apply.NewPlan(ctx, s, objects, func(v1.Object, string) string { return request.Path })
	if err != nil || request.DryRun {
		return plan, err
	}
	return plan, r.restore(ctx, plan)
}

func moveToNamespace(objects []v1.Object, namespace string) error {
	namespaces := sets.New[string]()
	for _, obj := range objects {
		namespaces.Insert(obj.GetNamespace())
	}
	if len(namespaces) > 1 {
		return project.Usagef("-n moves a dump of one namespace, and this dump has %s; dump one namespace with 'stoke dump -n'",
			strings.Join(sets.List(namespaces), ", "))
	}
	for _, obj := range objects {
		kind.SetNamespace(obj, namespace)
	}
	return nil
}

// A restorer loads one dump into one server.
type restorer struct {
	*remote.Session
	dump *Dump
	// versions holds the dump's versions, by the key of their function.
	versions map[store.Key][]*v1.FunctionVersion
	// uploaded holds the namespace and the checksum of each archive that has been uploaded.
	uploaded map[store.Key]bool
}

// restore first writes what functions are built from. It then restores the versions, and last the functions and their callers.
func (r *restorer) restore(ctx context.Context, plan apply.Plan) error {
	var foundations, rest apply.Plan
	for _, step := range plan {
		if err := r.uploadArchives(ctx, step); err != nil {
			return fmt.Errorf("%s: %w", kind.QualifiedTitle(step.Wanted), err)
		}
		if kind.Of(step.Wanted).PrecedesFunctions() {
			foundations = append(foundations, step)
		} else {
			rest = append(rest, step)
		}
	}

	writtenFirst, err := foundations.Write(ctx, r.Quiet())
	if err != nil {
		return err
	}
	for _, step := range rest {
		if err := r.prepareStep(ctx, step); err != nil {
			return fmt.Errorf("%s: %w", kind.QualifiedTitle(step.Wanted), err)
		}
	}
	writtenLast, err := r.writeKeepingRouteAges(ctx, rest)
	if err != nil {
		return err
	}

	// writtenFirst also lists functions that were already on the server, and use what was written. They are not counted as restored.
	written := slices.DeleteFunc(writtenFirst, func(obj v1.Object) bool { return kind.Of(obj) == kind.Function })
	written = append(written, writtenLast...)
	r.Notef("restored %s", countByKind(written))
	if err := r.AwaitReady(ctx, remote.Lenient, written...); err != nil {
		return fmt.Errorf("every resource was restored, but some are not ready:\n%w", err)
	}
	return nil
}

// writeKeepingRouteAges writes a plan. It pauses wherever a route needs a later creation time than an earlier route.
func (r *restorer) writeKeepingRouteAges(ctx context.Context, plan apply.Plan) ([]v1.Object, error) {
	parts, err := splitByRouteAge(plan)
	if err != nil {
		return nil, err
	}
	var written []v1.Object
	for i, part := range parts {
		if i > 0 {
			retry.Sleep(ctx, time.Second)
		}
		objects, err := part.Write(ctx, r.Quiet())
		if err != nil {
			return nil, err
		}
		written = append(written, objects...)
	}
	return written, nil
}

func (r *restorer) prepareStep(ctx context.Context, step apply.Step) error {
	if r.restoresVersions(step) {
		if err := r.restoreVersions(ctx, step.Wanted.(*v1.Function)); err != nil {
			return err
		}
	}
	return r.warnOfChangedPins(ctx, step.Wanted)
}

// restoresVersions reports whether a step is for a function that gets its versions from the dump.
// The function must be new to the server, or be left over from a restore that was interrupted.
func (r *restorer) restoresVersions(step apply.Step) bool {
	fn, isFunction := step.Wanted.(*v1.Function)
	if !isFunction {
		return false
	}
	isNew := step.Stored == nil || step.Stored.GetAnnotations()[kind.RestoringAnnotation] != ""
	return isNew && slices.ContainsFunc(r.versions[store.KeyOf(fn)], func(version *v1.FunctionVersion) bool {
		return version.Name == fn.Status.Version
	})
}

// uploadArchives uploads the archives that a step's object needs, or that its versions need.
func (r *restorer) uploadArchives(ctx context.Context, step apply.Step) error {
	sums := kind.Archives(step.Wanted)
	if r.restoresVersions(step) {
		for _, version := range r.versions[store.KeyOf(step.Wanted)] {
			sums = append(sums, kind.Archives(version)...)
		}
	}
	for _, sum := range sums {
		key := store.SameNamespace(step.Wanted, sum)
		if r.uploaded[key] || !r.dump.Has(sum) {
			continue
		}
		content, size, err := r.dump.Archive(sum)
		if err != nil {
			return err
		}
		_, err = r.Upload(ctx, key.Namespace, content, size)
		if err := errors.Join(err, content.Close()); err != nil {
			return err
		}
		r.uploaded[key] = true
	}
	return nil
}

// restoreVersions creates a function with [kind.RestoringAnnotation], and then creates its versions.
// The annotation is removed later, when the function is written as it was dumped.
func (r *restorer) restoreVersions(ctx context.Context, dumped *v1.Function) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	annotated := dumped.DeepCopy()
	metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, kind.RestoringAnnotation, dumped.Status.Version)
	if _, err := r.Quiet().Put(ctx, annotated); err != nil {
		return err
	}
	// The server sets Ready to False on a function with the annotation. By then, it has deleted the versions of any earlier
	// function with the same name.
	functions := r.Client.Functions(dumped.Namespace)
	stored, err := functions.Await(ctx, dumped.Name, func(fn *v1.Function) bool { return condition.Ready(fn).IsFalse() })
	if err != nil {
		return r.DescribeTimeout(err, annotated)
	}
	if condition.Ready(stored).Reason != v1.ReasonVersionNotFound {
		return nil // the function cannot run on this server, which the final wait reports
	}

	versions := r.Client.FunctionVersions(dumped.Namespace)
	for _, version := range r.versions[store.KeyOf(dumped)] {
		version.Spec.FunctionUID = stored.UID
		if _, err := versions.Create(ctx, version); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		if _, err := versions.Await(ctx, version.Name, func(v *v1.FunctionVersion) bool { return condition.Ready(v).IsTrue() }); err != nil {
			return err
		}
	}
	_, err = functions.Await(ctx, dumped.Name, func(fn *v1.Function) bool { return fn.Status.Version == dumped.Status.Version })
	return err
}

// warnOfChangedPins warns if obj is pinned to a version whose name stands for different code on the server than in the dump.
func (r *restorer) warnOfChangedPins(ctx context.Context, obj v1.Object) error {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(kind.PinnedVersions(obj)))) {
		dumped := r.findVersion(store.SameNamespace(obj, name))
		if dumped == nil {
			continue
		}
		stored, err := r.Lookup(ctx, kind.FunctionVersion, store.KeyOf(dumped))
		if err != nil {
			return err
		}
		if stored != nil && stored.(*v1.FunctionVersion).Spec.PackageDigest != dumped.Spec.PackageDigest {
			r.Warnf("%s is pinned to %s, which is other code here than in the dump", kind.QualifiedTitle(obj), dumped.Name)
		}
	}
	return nil
}

// findVersion returns a version from the dump, or nil. A version's name is FUNCTION-vNUMBER.
func (r *restorer) findVersion(key store.Key) *v1.FunctionVersion {
	function := store.Key{Namespace: key.Namespace, Name: key.Name[:strings.LastIndex(key.Name, "-v")]}
	for _, version := range r.versions[function] {
		if version.Name == key.Name {
			return version
		}
	}
	return nil
}
