package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file deletes what a deleted function leaves behind: its versions, its aliases, and the objects that were deployed with it.
//
// An object is first bound to its function's UID, and only a bound object is ever deleted. So an object may be written before its
// function, and a function that is deleted and created again does not inherit the route of the first function.

// watchOwnedObjects queues a function whenever one of its objects needs to be bound or deleted.
func (c *Controller) watchOwnedObjects() {
	for _, k := range kind.All {
		c.view.OnChange(k, func(old, obj v1.Object) {
			if obj == nil || kind.Owner(obj) == "" {
				return
			}
			// A new object may be bound to a function that was deleted while the server was stopped.
			if old == nil || boundFunctionUID(obj) == "" {
				c.loop.Add(store.SameNamespace(obj, kind.Owner(obj)))
			}
		})
	}
	// A package or a Secret outlasts its function for as long as another function uses it.
	c.view.Functions.OnChange(func(old, fn *v1.Function) {
		if old == nil || (fn != nil && fn.Generation == old.Generation) {
			return
		}
		for _, ref := range kind.Dependencies(old) {
			used := c.view.Get(ref.Kind, store.SameNamespace(old, ref.Name))
			if used != nil && kind.Owner(used) != "" {
				c.loop.Add(store.SameNamespace(used, kind.Owner(used)))
			}
		}
	})
}

// UpdateOwnedObjects deletes what earlier functions with this key have left behind.
// It also binds the objects that belong to the function that has the key now, if there is one.
func (c *Controller) UpdateOwnedObjects(ctx context.Context, key store.Key) error {
	return retry.OnError(retry.DefaultBackoff, apierrors.IsConflict, func() error {
		fn := c.view.Functions.Get(key)
		// Triggers come after what they need in the order of kinds. They are deleted first, which ends the calls.
		for _, obj := range slices.Backward(c.view.OwnedBy(key)) {
			if err := c.bindOrDelete(ctx, key, fn, obj); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		return c.deleteOrphanedVersions(ctx, key, fn)
	})
}

// bindOrDelete handles one object whose owner has a key. fn is the function that has the key now, or nil.
func (c *Controller) bindOrDelete(ctx context.Context, key store.Key, fn *v1.Function, obj v1.Object) error {
	boundTo := boundFunctionUID(obj)
	isOrphan := boundTo != "" && (fn == nil || fn.UID != boundTo)
	if isOrphan && !c.isNeededByOthers(obj) {
		return c.deleteOrphan(ctx, key, boundTo, obj)
	}
	// What is staged may be deleted again, and must not take other objects with it.
	if fn == nil || fn.UID == boundTo || kind.IsStaged(fn) || kind.IsStaged(obj) {
		return nil
	}
	bound := obj.DeepCopyObject().(v1.Object)
	kind.SetAnnotation(bound, kind.OwnerAnnotation, fmt.Sprint(fn.UID, " ", obj.GetUID()))
	_, err := store.Write(ctx, c.view, store.Store.Update, bound)
	return err
}

// boundFunctionUID returns the UID of the function that obj is bound to, or "".
func boundFunctionUID(obj v1.Object) types.UID {
	functionUID, ownUID, _ := strings.Cut(obj.GetAnnotations()[kind.OwnerAnnotation], " ")
	if ownUID != string(obj.GetUID()) {
		return ""
	}
	return types.UID(functionUID)
}

// isNeededByOthers reports whether an object has found another use since it was deployed: a trigger now calls another function,
// or some function or trigger uses the package or the Secret.
func (c *Controller) isNeededByOthers(obj v1.Object) bool {
	k := kind.Of(obj)
	if k.IsTrigger() {
		return !kind.Uses(obj, kind.Function, kind.Owner(obj))
	}
	if !k.PrecedesFunctions() {
		return false
	}
	return slices.ContainsFunc(c.view.UsersOf(k, store.KeyOf(obj)), func(user v1.Object) bool {
		return slices.Contains(kind.Of(user).BlocksDeletionOf, k)
	})
}

// deleteOrphanedVersions deletes the versions of deleted functions with this key. fn is the function that has the key now, or nil.
func (c *Controller) deleteOrphanedVersions(ctx context.Context, key store.Key, fn *v1.Function) error {
	for _, versionKey := range c.view.Versions.Using(kind.Function, key) {
		version := c.view.Versions.Get(versionKey)
		if version == nil || (fn != nil && version.Spec.FunctionUID == fn.UID) {
			continue
		}
		if err := c.deleteOrphan(ctx, key, version.Spec.FunctionUID, version); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// deleteOrphan deletes an object whose function is not in the view.
// The view may receive an object before it receives the object's function, so deleteOrphan checks the store too.
func (c *Controller) deleteOrphan(ctx context.Context, function store.Key, functionUID types.UID, obj v1.Object) error {
	stored, err := c.view.Store().Get(ctx, kind.Function, function)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err == nil && stored.GetUID() == functionUID {
		cause := fmt.Errorf("the view does not have the function of %s yet", kind.Title(obj))
		return apierrors.NewConflict(kind.Function.Resource(), function.Name, cause)
	}
	_, err = store.Write(ctx, c.view, store.Store.Delete, obj)
	return err
}
