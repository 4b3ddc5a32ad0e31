package apiserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/keyspace"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/state"
)

// deleteObject deletes an object. It refuses while another object needs the object, unless the request has force=true.
func (a *API) deleteObject(w http.ResponseWriter, r *http.Request) error {
	obj, err := a.findObject(r)
	if err != nil {
		return err
	}
	if err := a.applyPreconditions(r, obj); err != nil {
		return err
	}

	if release, isRelease := obj.(*v1.Release); isRelease && !release.HasEnded() {
		return newStatusError(http.StatusConflict, metav1.StatusReasonConflict, "release %s has not ended; cancel it first", release.Name)
	}

	k := kind.Of(obj)
	blockingKinds := kind.Where(func(user *kind.Kind) bool { return slices.Contains(user.BlocksDeletionOf, k) })
	warningKinds := kind.Where(func(user *kind.Kind) bool { return slices.Contains(user.WarnsOnDeletionOf, k) })
	usesObject := func(user v1.Object) bool {
		if user.GetUID() == obj.GetUID() {
			return false // A function that sends its results to itself does not count as a user.
		}
		if k == kind.Function && kind.Owner(user) == obj.GetName() {
			return false // It is deleted with the function.
		}
		return kind.Uses(user, k, obj.GetName()) || a.isStillServingFrom(r.Context(), user, obj)
	}
	blockingUsers, err := a.findUsers(r.Context(), obj.GetNamespace(), blockingKinds, usesObject)
	if err != nil {
		return err
	}
	blockingUsers = append(blockingUsers, a.findRunsUsing(obj)...)
	if len(blockingUsers) > 0 && !isQueryFlagSet(r, "force") {
		return inUseError(k.Noun, obj.GetName(), blockingUsers)
	}
	otherUsers, err := a.findUsers(r.Context(), obj.GetNamespace(), warningKinds, usesObject)
	if err != nil {
		return err
	}

	if err := cmp.Or(a.checkRunsAreKept(w, r, obj), a.checkStateIsKept(r, obj)); err != nil {
		return err
	}

	deleted, err := a.deleteWithOwnedObjects(w, r, obj)
	if err != nil {
		return err
	}
	if users := slices.Concat(blockingUsers, otherUsers); len(users) > 0 {
		warn(w, describe(deleted), "was still used by "+joinFirstFew(users))
	}
	a.waitForRouters(w, r, store.MarkOf(deleted), describe(deleted))
	redactSecret(deleted)
	redactForToken(requestToken(r), deleted)
	writeJSON(w, http.StatusOK, deleted)
	return nil
}

// findRunsUsing describes the workflow runs that need a version, or that need an object with which their version loads.
func (a *API) findRunsUsing(obj v1.Object) []string {
	version, isVersion := obj.(*v1.FunctionVersion)
	if !isVersion {
		version = a.Functions.FindVersionOfRunsUsing(kind.Of(obj), store.KeyOf(obj))
	}
	if version == nil || !a.Workflows.NeedsVersion(version) {
		return nil
	}
	return []string{"workflow runs of version " + version.Name}
}

// checkRunsAreKept returns an error if obj is a function whose runs are in progress, unless the request has force=true.
func (a *API) checkRunsAreKept(w http.ResponseWriter, r *http.Request, obj v1.Object) error {
	count := int(a.Workflows.CountRunning(store.KeyOf(obj)))
	if kind.Of(obj) != kind.Function || count == 0 {
		return nil
	}
	runs := english.Plural(count, "workflow run", "")
	if isQueryFlagSet(r, "force") {
		warn(w, describe(obj), "had "+runs+" in progress, which will now fail")
		return nil
	}
	const format = "function %s has %s in progress, which would fail; see them with 'stoke workflow runs list --workflow %[1]s --status running', " +
		"and let them end or cancel them, or force the deletion"
	return newStatusError(http.StatusConflict, metav1.StatusReasonConflict, format, obj.GetName(), runs)
}

// checkStateIsKept returns an error if deleting an object would delete keyed state, unless the request has deleteState=true.
func (a *API) checkStateIsKept(r *http.Request, obj v1.Object) error {
	fn, isFunction := obj.(*v1.Function)
	if !isFunction || isQueryFlagSet(r, "deleteState") {
		return nil
	}
	if loss := a.Keyspaces.DescribeLoss(fn, func(string) bool { return true }); loss != "" {
		return newStatusError(http.StatusPreconditionRequired, "", "%s", loss)
	}
	return nil
}

// deleteWithOwnedObjects deletes obj. If obj is a function, it also waits until what belongs to the function is gone.
func (a *API) deleteWithOwnedObjects(w http.ResponseWriter, r *http.Request, obj v1.Object) (v1.Object, error) {
	key := store.KeyOf(obj)
	fn, isFunction := obj.(*v1.Function)
	if !isFunction {
		return a.Store.Delete(r.Context(), obj)
	}
	// An alias that was created a moment ago may not be bound to the function yet.
	if err := a.Functions.UpdateOwnedObjects(r.Context(), key); err != nil {
		return nil, err
	}
	a.Keyspaces.KeepState(fn)
	deleted, err := store.Write(r.Context(), a.View, store.Store.Delete, obj)
	if err != nil {
		return nil, err
	}
	if isQueryFlagSet(r, "deleteState") {
		if err := a.Keyspaces.PurgeIfUnused(r.Context(), fn); err != nil {
			return nil, err
		}
	}
	if unused := a.Keyspaces.DescribeUnused(state.Keyspace{Namespace: fn.Namespace, Name: cmp.Or(keyspace.Of(fn).Name, fn.Name)}); unused != "" {
		warn(w, describe(deleted), unused)
	}
	if err := a.Functions.UpdateOwnedObjects(r.Context(), key); err != nil {
		warn(w, describe(deleted), "what was deployed with it has not been deleted yet: "+err.Error())
	}
	return deleted, nil
}

// applyPreconditions copies the UID and the resource version from the request's DeleteOptions to obj.
// The store then refuses the deletion if the stored object has different values.
// Without a resource version in the options, any version of the object may be deleted.
func (a *API) applyPreconditions(r *http.Request, obj v1.Object) error {
	var options metav1.DeleteOptions
	err := json.NewDecoder(a.Limits.Resource.Reader(r.Body)).Decode(&options)
	if err != nil && !errors.Is(err, io.EOF) {
		return apierrors.NewBadRequest("cannot read the DeleteOptions: " + err.Error())
	}
	obj.SetResourceVersion("")
	preconditions := options.Preconditions
	if preconditions == nil {
		return nil
	}
	if preconditions.UID != nil {
		obj.SetUID(*preconditions.UID)
	}
	if preconditions.ResourceVersion != nil {
		obj.SetResourceVersion(*preconditions.ResourceVersion)
	}
	return nil
}

// isStillServingFrom reports whether user is a function that serves an older version than its latest, and that version runs in the environment.
// The function's spec may name another environment by now. The result is false if environment is another kind of object.
func (a *API) isStillServingFrom(ctx context.Context, user, environment v1.Object) bool {
	fn, isFunction := user.(*v1.Function)
	if !isFunction || kind.Of(environment) != kind.Environment || fn.Status.Version == fn.Status.LatestVersion {
		return false
	}
	version, err := a.Store.Get(ctx, kind.FunctionVersion, store.SameNamespace(fn, fn.Status.Version))
	if err != nil {
		return false
	}
	return version.(*v1.FunctionVersion).Spec.Snapshot.Environment.Name == environment.GetName()
}

// findUsers returns a description, such as "function hello", of each object of the given kinds for which isUser returns true.
func (a *API) findUsers(ctx context.Context, namespace string, kinds []*kind.Kind, isUser func(v1.Object) bool) ([]string, error) {
	var users []string
	for _, k := range kinds {
		objects, _, err := a.Store.List(ctx, k, namespace)
		if err != nil {
			return nil, err
		}
		for _, obj := range objects {
			if isUser(obj) {
				users = append(users, describe(obj))
			}
		}
	}
	return users, nil
}

func inUseError(noun, name string, users []string) error {
	return newStatusError(http.StatusConflict, metav1.StatusReasonConflict,
		"%s %s is used by %s; delete or change what uses it first, or force the deletion", noun, name, joinFirstFew(users))
}

// joinFirstFew joins names with commas. It shortens a long list to its first few names and the number of names omitted.
func joinFirstFew(names []string) string {
	const maxNames = 5
	if len(names) > maxNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
	}
	return strings.Join(names, ", ")
}
