package remote

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A lenient release stores its objects even if they cannot take effect yet, so the client must look at their status afterwards.

// Changes returns a change with the same action for each of some objects.
func Changes(action string, objects []v1.Object) []v1.Change {
	var changes []v1.Change
	for _, obj := range objects {
		changes = append(changes, client.NewChange(action, obj))
	}
	return changes
}

// NamespaceFor returns the namespace in which to keep the release of some objects.
// That is the session's namespace, unless none of the objects is in it.
func (s *Session) NamespaceFor(objects []v1.Object) string {
	namespaces := sets.New[string]()
	for _, obj := range objects {
		namespaces.Insert(obj.GetNamespace())
	}
	if namespaces.Len() == 0 || namespaces.Has(s.Namespace) {
		return s.Namespace
	}
	return sets.List(namespaces)[0]
}

// AwaitStored waits leniently for some objects that a release has written.
func (s *Session) AwaitStored(ctx context.Context, released []v1.Object) error {
	stored, err := s.LookupEach(ctx, slices.SortedStableFunc(slices.Values(released), kind.Compare))
	if err != nil {
		return err
	}
	stored = slices.DeleteFunc(stored, func(obj v1.Object) bool { return obj == nil })
	return s.AwaitReady(ctx, Lenient, stored...)
}

// AwaitStoredWithUsers is [Session.AwaitStored] for some objects, and for the functions that use those objects.
func (s *Session) AwaitStoredWithUsers(ctx context.Context, released []v1.Object) error {
	users, err := s.otherFunctionsUsing(ctx, released)
	if err != nil {
		return err
	}
	return s.AwaitStored(ctx, slices.Concat(released, users))
}

// otherFunctionsUsing returns the functions that use a package, a Secret or a ConfigMap among some objects, and are not among them.
func (s *Session) otherFunctionsUsing(ctx context.Context, objects []v1.Object) ([]v1.Object, error) {
	type identity struct {
		kind *kind.Kind
		key  store.Key
	}
	listed := sets.New[identity]()
	namespaces := sets.New[string]()
	for _, obj := range objects {
		k := kind.Of(obj)
		listed.Insert(identity{k, store.KeyOf(obj)})
		if k == kind.Package || k.IsCore() {
			namespaces.Insert(obj.GetNamespace())
		}
	}
	var users []v1.Object
	for _, namespace := range sets.List(namespaces) {
		functions, err := List[*v1.Function](ctx, s, namespace)
		if err != nil {
			return nil, err
		}
		for _, fn := range functions {
			isListedInput := func(ref kind.Reference) bool {
				return (ref.Kind == kind.Package || ref.Kind.IsCore()) && listed.Has(identity{ref.Kind, store.SameNamespace(fn, ref.Name)})
			}
			if !listed.Has(identity{kind.Function, store.KeyOf(fn)}) && slices.ContainsFunc(kind.Dependencies(fn), isListedInput) {
				users = append(users, fn)
			}
		}
	}
	return users, nil
}
