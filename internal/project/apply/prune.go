package apply

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/project/specdir"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// routeConflictTimeout is how long a new route may still conflict with a route that has just been deleted.
const routeConflictTimeout = 5 * time.Second

// awaitAndPrune deletes obsolete objects, but only once the current objects work.
// Obsolete routes are deleted before it waits for the current routes, because they may hold the same paths.
func awaitAndPrune(ctx context.Context, s *remote.Session, current, obsolete []v1.Object) error {
	obsoleteUIDs := uidsOf(obsolete)
	current = slices.DeleteFunc(current, func(obj v1.Object) bool { return obsoleteUIDs.Has(obj.GetUID()) })
	currentRoutes, currentOthers := splitRoutes(current)
	obsoleteRoutes, obsoleteOthers := splitRoutes(obsolete)

	if err := awaitAndLoad(ctx, s, remote.Strict, currentOthers); err != nil {
		return errors.Join(err, errors.New("nothing was deleted"))
	}
	if err := deleteAll(ctx, s, obsoleteRoutes); err != nil {
		return err
	}
	awaitNoConflicts(ctx, s, currentRoutes)
	if err := s.AwaitReady(ctx, remote.Strict, currentRoutes...); err != nil {
		return err
	}
	return deleteAll(ctx, s, obsoleteOthers)
}

func splitRoutes(objects []v1.Object) (routes, others []v1.Object) {
	for _, obj := range objects {
		if kind.Of(obj) == kind.HTTPTrigger {
			routes = append(routes, obj)
		} else {
			others = append(others, obj)
		}
	}
	return routes, others
}

// awaitNoConflicts gives routes a moment to leave a conflict. It returns no error, since the caller then checks each route.
func awaitNoConflicts(ctx context.Context, s *remote.Session, routes []v1.Object) {
	ctx, cancel := context.WithTimeout(ctx, routeConflictTimeout)
	defer cancel()
	for _, route := range routes {
		_, _ = s.Client.Like(route).Await(ctx, route.GetName(), func(route v1.Object) bool {
			return condition.Ready(route).Reason != v1.ReasonRouteConflict
		})
	}
}

// deleteAll deletes objects from the last to the first. If an object is in use, deleteAll keeps it, continues, and returns an error.
func deleteAll(ctx context.Context, s *remote.Session, objects []v1.Object) error {
	var errs []error
	for _, obj := range slices.Backward(objects) {
		err := s.Client.Like(obj).Delete(ctx, obj.GetName(), client.DeleteOptions{})
		switch {
		case err == nil:
			s.Notef("%s deleted", kind.Title(obj))
		case apierrors.IsConflict(err):
			inUse, _, _ := strings.Cut(err.Error(), ";") // the advice after this is about the flags of the delete commands
			errs = append(errs, errors.New(inUse+", so it stays"))
		case !apierrors.IsNotFound(err):
			return errors.Join(append(errs, err)...)
		}
	}
	return errors.Join(errs...)
}

// listAll returns the stored objects of every namespace that pass a test. It covers each kind that a directory can define.
func listAll(ctx context.Context, s *remote.Session, test func(v1.Object) bool) ([]v1.Object, error) {
	var objects []v1.Object
	for _, k := range kind.Where(func(k *kind.Kind) bool { return !k.ServerMade }) {
		found, err := s.ListKind(ctx, k, client.AllNamespaces)
		if err != nil {
			return nil, err
		}
		objects = append(objects, slices.DeleteFunc(found, func(obj v1.Object) bool { return !test(obj) })...)
	}
	return objects, nil
}

// A ListRequest asks for the objects that a spec directory has applied.
type ListRequest struct {
	Directory specdir.Options
	// AllNamespaces includes the objects that the directory applied to other namespaces.
	AllNamespaces bool
	// UID, if set, identifies the directory, which is then not read. It implies AllNamespaces.
	UID string
}

// ListApplied returns the objects that a spec directory has applied.
func ListApplied(ctx context.Context, s *remote.Session, request ListRequest) ([]v1.Object, error) {
	uid := request.UID
	if uid == "" {
		dir, err := specdir.Read(request.Directory)
		if dir.Config.UID == "" {
			return nil, err
		}
		if !request.AllNamespaces {
			return listAll(ctx, s, dir.Owns)
		}
		uid = dir.Config.UID
	}
	return listAll(ctx, s, func(obj v1.Object) bool { return specdir.Owner(obj).UID == uid })
}

// A DestroyRequest asks for the objects that a spec directory defines, and has applied, to be deleted.
type DestroyRequest struct {
	Directory specdir.Options
	// Force also deletes the objects that the directory applied and no longer defines. It tolerates errors in the directory's files.
	Force bool
	// DryRun deletes nothing.
	DryRun bool
}

// Destroy deletes a spec directory's objects, and returns the plan that it followed.
func Destroy(ctx context.Context, s *remote.Session, request DestroyRequest) (Plan, error) {
	dir, err := specdir.Read(request.Directory)
	if err != nil && (!request.Force || dir.Config.UID == "") {
		return nil, err
	}
	objects, err := listAll(ctx, s, func(obj v1.Object) bool {
		isDefined, isOwned := dir.Defines(obj), dir.Owns(obj)
		switch {
		case isDefined && !isOwned:
			s.Warnf("%s stays: this directory did not apply it", kind.QualifiedTitle(obj))
		case isOwned && !isDefined && !request.Force:
			s.Warnf("%s stays: the directory does not define it in that namespace; add --force to delete it, "+
				"or --force-namespace if you applied it with that flag", kind.QualifiedTitle(obj))
		}
		return isOwned && (isDefined || request.Force)
	})
	if err != nil || request.DryRun {
		return deletions(objects), err
	}
	return deletions(objects), deleteAll(ctx, s, objects)
}
