// Package apply makes a server's objects match manifests or a spec directory.
// It compares the wanted objects with the stored objects, writes what differs, and deletes what a directory no longer defines.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Step takes one object from its stored state to its wanted state. Stored is nil for a creation, and Wanted is nil for a deletion.
type Step struct{ Stored, Wanted v1.Object }

// A Plan is a list of steps, in the order in which to take them.
type Plan []Step

// NewPlan compares objects with the stored objects. It returns an error for each change that the server would refuse, along with the plan.
// position returns where a field of an object is defined, for those errors.
func NewPlan(ctx context.Context, s *remote.Session, objects []v1.Object, position func(obj v1.Object, field string) string) (Plan, error) {
	var plan Plan
	var refusals []error
	for _, wanted := range destinationsFirst(objects) {
		stored, err := s.Lookup(ctx, kind.Of(wanted), store.KeyOf(wanted))
		if err != nil {
			return nil, err
		}
		plan = append(plan, Step{stored, wanted})
		if stored == nil {
			continue
		}
		if problem := manifest.CheckChange(stored, wanted); problem != nil {
			refusals = append(refusals, fmt.Errorf("%s: %s: %w", position(wanted, problem.Field), kind.Title(wanted), problem))
		}
	}
	return plan, errors.Join(refusals...)
}

// deletions returns the steps that delete some objects.
func deletions(objects []v1.Object) Plan {
	var plan Plan
	for _, obj := range objects {
		plan = append(plan, Step{Stored: obj})
	}
	return plan
}

// result returns the object as the step would leave it, or nil for a deletion.
func (s Step) result() v1.Object {
	if s.Stored == nil || s.Wanted == nil {
		return s.Wanted
	}
	result := s.Stored.DeepCopyObject().(v1.Object)
	remote.Overwrite(result, s.Wanted)
	return result
}

func (s Step) isChange() bool { return !equality.Semantic.DeepEqual(s.Stored, s.result()) }

// HasChanges reports whether any step would change the server.
func (p Plan) HasChanges() bool { return slices.ContainsFunc(p, Step.isChange) }

// Write stores the wanted object of each step, so the plan must have no deletions. It returns the objects to wait for:
// the written objects, and then the functions that get new instances because of them.
func (p Plan) Write(ctx context.Context, s *remote.Session) ([]v1.Object, error) {
	var written []v1.Object
	for i, step := range p {
		stored, err := s.Put(ctx, step.Wanted)
		if err != nil {
			return nil, fmt.Errorf("%s: %w\n%d of %d resources were applied; fix this resource and apply again", kind.Title(step.Wanted), err, i, len(p))
		}
		written = append(written, stored)
	}
	affected, err := affectedFunctions(ctx, s, written)
	if err != nil {
		return nil, err
	}
	return appendMissing(written, affected), nil
}

// affectedFunctions returns the functions that use a package, a Secret or a ConfigMap among some objects. It may list a function twice.
func affectedFunctions(ctx context.Context, s *remote.Session, changed []v1.Object) ([]v1.Object, error) {
	var affected []v1.Object
	functionsByNamespace := map[string][]*v1.Function{}
	for _, obj := range changed {
		k, namespace := kind.Of(obj), obj.GetNamespace()
		if k != kind.Package && !k.IsCore() {
			continue
		}
		if _, isListed := functionsByNamespace[namespace]; !isListed {
			functions, err := remote.List[*v1.Function](ctx, s, namespace)
			if err != nil {
				return nil, err
			}
			functionsByNamespace[namespace] = functions
		}
		for _, fn := range functionsByNamespace[namespace] {
			if kind.Uses(fn, k, obj.GetName()) {
				affected = append(affected, fn)
			}
		}
	}
	return affected, nil
}

// appendMissing appends each stored object that the list does not already have.
func appendMissing(list, more []v1.Object) []v1.Object {
	listed := uidsOf(list)
	for _, obj := range more {
		if !listed.Has(obj.GetUID()) {
			listed.Insert(obj.GetUID())
			list = append(list, obj)
		}
	}
	return list
}

func uidsOf(objects []v1.Object) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, obj := range objects {
		uids.Insert(obj.GetUID())
	}
	return uids
}
