package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// groupNames are the commands by which each kind is reached.
var groupNames = map[*kind.Kind]string{
	kind.Environment: "env", kind.Package: "pkg", kind.Function: "fn", kind.HTTPTrigger: "route",
	kind.TimeTrigger: "timer", kind.QueueTrigger: "mqtrigger", kind.WatchTrigger: "watch",
	kind.Alias: "alias", kind.Canary: "canary", kind.Secret: "secret", kind.ConfigMap: "configmap",
}

func (a *app) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: a.namespace, Name: name}
}

// title names an object in a message.
func title(obj v1.Object) string { return kind.Of(obj).Noun + " " + obj.GetName() }

// qualified is title, with the namespace.
func qualified(obj v1.Object) string { return kind.Of(obj).Noun + " " + store.KeyOf(obj).String() }

// explain rewords the API's errors about an object, and adds the way out. The
// result still answers to apierrors' tests.
func explain(err error, k *kind.Kind, namespace, name string) error {
	switch {
	case apierrors.IsNotFound(err):
		return reworded{err, fmt.Sprintf("%s %s does not exist in namespace %s; see 'stoke %s list'", k.Noun, name, namespace, groupNames[k])}
	case apierrors.IsAlreadyExists(err):
		return reworded{err, fmt.Sprintf("%s %s already exists; change it with 'stoke %s update'", k.Noun, name, groupNames[k])}
	}
	return err
}

type reworded struct {
	cause error
	text  string
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.cause }

func get[T v1.Object](ctx context.Context, a *app, name string) (T, error) {
	if a.draft.on() {
		return drafted[T](a, name)
	}
	obj, err := client.In[T](a.client, a.namespace).Get(ctx, name)
	return obj, explain(err, kind.For[T](), a.namespace, name)
}

// find is get for an object that need not exist.
func find[T v1.Object](ctx context.Context, a *app, name string) (T, error) {
	obj, err := get[T](ctx, a, name)
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return obj, err
}

func list[T v1.Object](ctx context.Context, a *app, namespace string) ([]T, error) {
	found, err := client.In[T](a.client, namespace).List(ctx, client.ListOptions{})
	return found.Items, err
}

// usersOf lists the objects of one kind that refer to obj.
func usersOf[T v1.Object](ctx context.Context, a *app, obj v1.Object) ([]T, error) {
	all, err := list[T](ctx, a, obj.GetNamespace())
	return slices.DeleteFunc(all, func(user T) bool { return !kind.Uses(user, kind.Of(obj), obj.GetName()) }), err
}

// check defaults and validates objects, so that none is written unless all can be.
func check(objects ...v1.Object) error {
	for _, obj := range objects {
		obj.Default()
		var problems []string
		for _, p := range obj.Validate() {
			if p.Field == "metadata.name" || p.Field == "metadata.namespace" {
				return fmt.Errorf("%q cannot be a %s: use up to 63 lower-case letters, digits and '-'", p.BadValue, strings.TrimPrefix(p.Field, "metadata."))
			}
			problems = append(problems, p.Error())
		}
		if len(problems) > 0 {
			return fmt.Errorf("%s is invalid: %s", title(obj), strings.Join(problems, "; "))
		}
	}
	return nil
}

// create writes new objects in order. If one is refused, it takes back the rest.
func (a *app) create(ctx context.Context, objects ...v1.Object) ([]v1.Object, error) {
	if err := check(objects...); err != nil {
		return nil, err
	}
	var created []v1.Object
	for _, obj := range objects {
		stored, err := a.client.Like(obj).Create(ctx, obj)
		if err != nil {
			return nil, errors.Join(explain(err, kind.Of(obj), obj.GetNamespace(), obj.GetName()), a.takeBack(ctx, created))
		}
		created = append(created, stored)
	}
	for _, obj := range created {
		a.notef("%s created", title(obj))
	}
	return created, nil
}

func (a *app) takeBack(ctx context.Context, created []v1.Object) error {
	for i := len(created) - 1; i >= 0; i-- {
		obj := created[i]
		if err := a.client.Like(obj).Delete(context.WithoutCancel(ctx), obj.GetName(), client.DeleteOptions{}); err != nil {
			return fmt.Errorf("%s was created, and could not be taken back: %w", title(obj), err)
		}
	}
	return nil
}

// update edits a stored object, starting again if another writer gets in
// between, as the server itself does when it writes the status.
func update[T v1.Object](ctx context.Context, a *app, name string, edit func(T) error) (T, error) {
	like := named(kind.For[T](), store.Key{Namespace: a.namespace, Name: name})
	obj, err := a.edit(ctx, like, func(obj v1.Object) error { return edit(obj.(T)) })
	updated, _ := obj.(T)
	return updated, err
}

// edit is update for an object of any kind, which like names.
func (a *app) edit(ctx context.Context, like v1.Object, edit func(v1.Object) error) (v1.Object, error) {
	const attempts = 20
	resources := a.client.Like(like)
	for attempt := 1; ; attempt++ {
		stored, err := resources.Get(ctx, like.GetName())
		if err != nil {
			return nil, explain(err, kind.Of(like), like.GetNamespace(), like.GetName())
		}
		obj := stored.DeepCopyObject().(v1.Object)
		if err := edit(obj); err != nil {
			return nil, err
		}
		if err := check(obj); err != nil {
			return nil, err
		}
		if equality.Semantic.DeepEqual(stored, obj) {
			a.notef("%s unchanged", title(obj))
			return stored, nil
		}
		if obj, err = resources.Replace(ctx, obj); err == nil {
			a.notef("%s updated", title(obj))
		}
		if !apierrors.IsConflict(err) || attempt == attempts {
			return obj, err
		}
	}
}

// overwrite gives a stored object the spec, labels and annotations of another.
func overwrite(stored, obj v1.Object) {
	before := stored.DeepCopyObject()
	kind.CopySpec(stored, obj)
	sameSpec := equality.Semantic.DeepEqual(before, stored)
	stored.SetLabels(obj.GetLabels())
	annotations := obj.GetAnnotations()
	if kind.IsLimited(stored) && sameSpec { // or a namespace's token would never find it unchanged
		annotations = labels.Merge(annotations, labels.Set{kind.LimitedAnnotation: "true"})
	}
	stored.SetAnnotations(annotations)
	stored.SetFinalizers(kind.LiveFinalizers(stored))
}

// put creates obj, or overwrites its namesake.
func (a *app) put(ctx context.Context, obj v1.Object) (v1.Object, error) {
	for range 3 { // the server makes built-in environments by itself
		stored, err := a.edit(ctx, obj, func(stored v1.Object) error {
			overwrite(stored, obj)
			return nil
		})
		if !apierrors.IsNotFound(err) {
			return stored, err
		}
		if created, err := a.create(ctx, obj); err == nil {
			return created[0], nil
		} else if !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s is being deleted, and a finalizer holds it", title(obj))
}

// live returns obj's namesake on the server, or nil.
func (a *app) live(ctx context.Context, obj v1.Object) (v1.Object, error) {
	stored, err := a.client.Like(obj).Get(ctx, obj.GetName())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return stored, err
}

// named returns an object that has only a name.
func named(k *kind.Kind, key store.Key) v1.Object {
	obj := k.New()
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return obj
}

// listKind is list for any kind.
func (a *app) listKind(ctx context.Context, k *kind.Kind, namespace string) ([]v1.Object, error) {
	found, err := a.client.Like(named(k, store.Key{Namespace: namespace})).List(ctx, client.ListOptions{})
	return found.Items, err
}
