package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// maxUpdateAttempts is high because the server's own writes of an object's status cause conflicts.
	maxUpdateAttempts = 20
	// maxPutAttempts allows for the server creating a built-in environment at the same moment.
	maxPutAttempts = 3
)

// Validate fills in the defaults of some objects, and returns an error for the first object that is invalid.
func Validate(objects ...v1.Object) error {
	for _, obj := range objects {
		obj.Default()
		var problems []string
		for _, problem := range obj.Validate() {
			if problem.Field == "metadata.name" || problem.Field == "metadata.namespace" {
				field := strings.TrimPrefix(problem.Field, "metadata.")
				return fmt.Errorf("%q cannot be a %s: use up to 63 lower-case letters, digits and '-'", problem.BadValue, field)
			}
			problems = append(problems, problem.Error())
		}
		if len(problems) > 0 {
			return fmt.Errorf("%s is invalid: %s", kind.Title(obj), strings.Join(problems, "; "))
		}
	}
	return nil
}

// Create writes new objects in order. If the server refuses an object, Create deletes the objects that it has already written.
func (s *Session) Create(ctx context.Context, objects ...v1.Object) ([]v1.Object, error) {
	if err := Validate(objects...); err != nil {
		return nil, err
	}
	var created []v1.Object
	for _, obj := range objects {
		stored, err := s.Client.Like(obj).Create(ctx, obj)
		if err != nil {
			return nil, errors.Join(addAdviceFor(err, obj), s.UndoCreate(ctx, created))
		}
		created = append(created, stored)
	}
	for _, obj := range created {
		s.Notef("%s created", kind.Title(obj))
	}
	return created, nil
}

// UndoCreate deletes objects that were just created, even if ctx has ended.
func (s *Session) UndoCreate(ctx context.Context, created []v1.Object) error {
	for _, obj := range slices.Backward(created) {
		if err := s.Client.Like(obj).Delete(context.WithoutCancel(ctx), obj.GetName(), client.DeleteOptions{}); err != nil {
			return fmt.Errorf("%s was created, and could not be deleted again: %w", kind.Title(obj), err)
		}
	}
	return nil
}

// Update reads an object of the session's namespace, calls edit on it, and writes it back if it has changed.
// If another writer changes the object in between, Update starts again, so edit may be called several times.
func Update[T v1.Object](ctx context.Context, s *Session, name string, edit func(T) error) (T, error) {
	key := store.Key{Namespace: s.Namespace, Name: name}
	obj, err := s.update(ctx, kind.For[T](), key, func(obj v1.Object) error { return edit(obj.(T)) })
	updated, _ := obj.(T)
	return updated, err
}

func (s *Session) update(ctx context.Context, k *kind.Kind, key store.Key, edit func(v1.Object) error) (v1.Object, error) {
	resources := s.resources(k, key.Namespace)
	for attempt := 1; ; attempt++ {
		stored, err := resources.Get(ctx, key.Name)
		if err != nil {
			return nil, AddAdvice(err, k, key.Namespace, key.Name)
		}
		edited := stored.DeepCopyObject().(v1.Object)
		if err := edit(edited); err != nil {
			return nil, err
		}
		if err := Validate(edited); err != nil {
			return nil, err
		}
		if equality.Semantic.DeepEqual(stored, edited) {
			s.Notef("%s unchanged", kind.Title(stored))
			return stored, nil
		}
		updated, err := resources.Replace(ctx, edited)
		if err == nil {
			s.Notef("%s updated", kind.Title(updated))
		}
		if !apierrors.IsConflict(err) || attempt == maxUpdateAttempts {
			return updated, err
		}
	}
}

// Put creates obj, or overwrites the stored object that has the same name.
func (s *Session) Put(ctx context.Context, obj v1.Object) (v1.Object, error) {
	for range maxPutAttempts {
		stored, err := s.update(ctx, kind.Of(obj), store.KeyOf(obj), func(stored v1.Object) error {
			Overwrite(stored, obj)
			return nil
		})
		if !apierrors.IsNotFound(err) {
			return stored, err
		}
		created, err := s.Create(ctx, obj)
		if err == nil {
			return created[0], nil
		}
		if !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s is being deleted, and a finalizer holds it", kind.Title(obj))
}

// Overwrite gives a stored object the spec, the labels and the annotations of the wanted object.
func Overwrite(stored, wanted v1.Object) {
	before := stored.DeepCopyObject()
	kind.CopySpec(stored, wanted)
	isSameSpec := equality.Semantic.DeepEqual(before, stored)

	annotations := wanted.GetAnnotations()
	// The server adds this annotation to what a limited token writes. Without it here, such an object would always seem changed.
	if kind.IsLimited(stored) && isSameSpec {
		annotations = labels.Merge(annotations, labels.Set{kind.LimitedAnnotation: "true"})
	}
	stored.SetLabels(wanted.GetLabels())
	stored.SetAnnotations(annotations)
	stored.SetFinalizers(kind.LiveFinalizers(stored))
}

// Delete deletes an object. If the object is in use, the error is a Conflict that mentions --force.
func (s *Session) Delete(ctx context.Context, obj v1.Object, opts client.DeleteOptions) error {
	err := s.Client.Like(obj).Delete(ctx, obj.GetName(), opts)
	if apierrors.IsConflict(err) {
		return project.Reword(err, "%v with --force", err)
	}
	if err != nil {
		return addAdviceFor(err, obj)
	}
	s.Notef("%s deleted", kind.Title(obj))
	return nil
}
