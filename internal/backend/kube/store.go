package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Store keeps resources as custom resources. It implements [store.Store]. An
// object that only a finalizer keeps counts as deleted.
type Store struct {
	Cluster *Cluster
	// Namespaces are those that the installation serves, or none for all.
	Namespaces []string
}

func resourceOf(k *kind.Kind) Resource { return Resource{k.APIVersion, k.Plural} }

// usableSecrets leaves out those of service accounts, which no function may have, and
// Helm's, which are large.
const usableSecrets = "type!=kubernetes.io/service-account-token,type!=helm.sh/release.v1"

// selecting adds to a field selector what the API server can do of [Store.hides].
func selecting(k *kind.Kind, fields string) string {
	if k == kind.Secret {
		return strings.TrimPrefix(fields+","+usableSecrets, ",")
	}
	return fields
}

func isUsable(secret *v1.Secret) bool {
	return !slices.Contains(strings.Split(usableSecrets, ","), "type!="+secret.Type)
}

// hides reports whether obj is a Secret that belongs to the cluster or to the installation.
func (s *Store) hides(obj v1.Object) bool {
	secret, ok := obj.(*v1.Secret)
	return ok && (!isUsable(secret) || (secret.Namespace == s.Cluster.Namespace && strings.HasPrefix(secret.Name, ownPrefix)))
}

// path returns that of a collection or an object, if the installation may use it.
func (s *Store) path(k *kind.Kind, namespace string, name ...string) (string, error) {
	if len(s.Namespaces) > 0 && !slices.Contains(s.Namespaces, namespace) {
		return "", apierrors.NewBadRequest(fmt.Sprintf("name one of the namespaces that this installation serves: %s (the chart's value namespaces)", strings.Join(s.Namespaces, ", ")))
	}
	if len(name) > 0 && len(validation.IsDNS1123Subdomain(name[0])) > 0 {
		return "", apierrors.NewNotFound(k.Resource(), name[0]) // and must not be taken for a path
	}
	return resourceOf(k).Path(namespace, name...), nil
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, k *kind.Kind, key store.Key) (v1.Object, error) {
	stored, err := s.read(ctx, k, key)
	return stored.Object, err
}

func (s *Store) read(ctx context.Context, k *kind.Kind, key store.Key) (document, error) {
	path, err := s.path(k, key.Namespace, key.Name)
	if err != nil {
		return document{}, err
	}
	stored, err := s.exchange(ctx, k, http.MethodGet, path, nil)
	if err == nil && (stored.GetDeletionTimestamp() != nil || s.hides(stored.Object)) {
		return document{}, apierrors.NewNotFound(k.Resource(), key.Name)
	}
	return stored, err
}

func (s *Store) exchange(ctx context.Context, k *kind.Kind, method, path string, in any) (document, error) {
	var data json.RawMessage
	if err := s.Cluster.Call(ctx, method, path, in, &data); err != nil {
		return document{}, err
	}
	return decode(k, data)
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, k *kind.Kind, namespace string) (objects []v1.Object, resourceVersion string, err error) {
	scopes := []string{namespace}
	if namespace == "" {
		scopes = store.Scopes(s.Namespaces)
	}
	for _, scope := range scopes {
		var more []v1.Object
		if more, resourceVersion, err = s.list(ctx, k, scope, ""); err != nil {
			return nil, "", err
		}
		objects = append(objects, more...)
	}
	slices.SortFunc(objects, func(a, b v1.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects, resourceVersion, nil
}

func (s *Store) list(ctx context.Context, k *kind.Kind, namespace, fields string) (objects []v1.Object, resourceVersion string, err error) {
	path, err := s.path(k, namespace)
	if err != nil {
		return nil, "", err
	}
	resourceVersion, err = s.Cluster.List(ctx, path, url.Values{"fieldSelector": {selecting(k, fields)}}, func(item json.RawMessage) error {
		stored, err := decode(k, item)
		if err == nil && stored.GetDeletionTimestamp() == nil && !s.hides(stored.Object) {
			objects = append(objects, stored.Object)
		}
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, "", fmt.Errorf("the cluster has no CRD for %s; 'helm upgrade' installs it", k.Name)
	}
	return objects, resourceVersion, err
}

// Create implements [store.Store].
func (s *Store) Create(ctx context.Context, obj v1.Object) (v1.Object, error) {
	k := kind.Of(obj)
	path, err := s.path(k, obj.GetNamespace())
	if err != nil {
		return nil, err
	}
	if s.hides(obj) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("in namespace %s, names that begin with %s are Stoke's own", obj.GetNamespace(), ownPrefix))
	}
	fresh := spec.Written(obj)
	fresh.SetAnnotations(annotationsOf(obj))
	stored, err := s.exchange(ctx, k, http.MethodPost, path, fresh)
	if apierrors.IsAlreadyExists(err) && s.releaseDeleted(ctx, obj) {
		stored, err = s.exchange(ctx, k, http.MethodPost, path, fresh)
	}
	if apierrors.IsNotFound(err) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the cluster has no namespace %s; make it with 'kubectl create namespace %[1]s'", obj.GetNamespace()))
	}
	return stored.Object, err
}

// Update implements [store.Store].
func (s *Store) Update(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.replace(ctx, obj, "", func(stored document) (any, error) { return stored.withSpecOf(obj) })
}

// UpdateStatus implements [store.Store].
func (s *Store) UpdateStatus(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.replace(ctx, obj, "status", func(stored document) (any, error) { return stored.withStatusOf(obj) })
}

// replace reads an object, and writes back what edit makes of it.
func (s *Store) replace(ctx context.Context, obj v1.Object, subresource string, edit func(document) (any, error)) (v1.Object, error) {
	const attempts = 10
	k := kind.Of(obj)
	for attempt := 1; ; attempt++ {
		stored, err := s.read(ctx, k, store.KeyOf(obj))
		if err == nil {
			err = checkPreconditions(obj, stored.Object)
		}
		if err != nil {
			return nil, err
		}
		edited, err := edit(stored)
		if err != nil {
			return nil, err
		}
		stored, err = s.exchange(ctx, k, http.MethodPut, resourceOf(k).Path(obj.GetNamespace(), obj.GetName(), subresource), edited)
		if !apierrors.IsConflict(err) || obj.GetResourceVersion() != "" || attempt == attempts {
			return stored.Object, err
		}
	}
}

func checkPreconditions(given, stored v1.Object) error {
	if cmp.Or(given.GetUID(), stored.GetUID()) != stored.GetUID() ||
		cmp.Or(given.GetResourceVersion(), stored.GetResourceVersion()) != stored.GetResourceVersion() {
		return apierrors.NewConflict(kind.Of(given).Resource(), given.GetName(), errors.New("it has changed since it was read; read it again"))
	}
	return nil
}

// Delete implements [store.Store]. Kubernetes tells only a watcher the resource
// version of a deletion.
func (s *Store) Delete(ctx context.Context, obj v1.Object) (v1.Object, error) {
	k, byName := kind.Of(obj), "metadata.name="+obj.GetName()
	path, err := s.path(k, obj.GetNamespace(), obj.GetName())
	if err != nil {
		return nil, err
	}
	found, before, err := s.list(ctx, k, obj.GetNamespace(), byName)
	if err != nil {
		return nil, err
	} else if len(found) == 0 {
		return nil, apierrors.NewNotFound(k.Resource(), obj.GetName())
	}
	if err := checkPreconditions(obj, found[0]); err != nil {
		return nil, err
	}
	preconditions := metav1.NewUIDPreconditions(string(found[0].GetUID()))
	if obj.GetResourceVersion() != "" {
		preconditions.ResourceVersion = new(obj.GetResourceVersion())
	}
	if err := s.Cluster.Call(ctx, http.MethodDelete, path, metav1.DeleteOptions{Preconditions: preconditions}, nil); err != nil {
		return nil, err
	}
	if len(found[0].GetFinalizers()) > 0 {
		s.releaseDeleted(ctx, obj)
	}

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for event, err := range s.watch(ctx, k, obj.GetNamespace(), byName, before) {
		if err == nil && event.Type == watch.Deleted {
			return event.Object, nil
		}
	}
	return found[0], nil // it is deleted all the same
}
