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
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// maxWriteAttempts is how many times an update without a resource version is tried, if it conflicts with other writers.
const maxWriteAttempts = 10

// allowedSecretsSelector is a field selector that excludes two types of Secret: service account
// tokens, which no function may read, and Helm releases, which are large.
const allowedSecretsSelector = "type!=kubernetes.io/service-account-token,type!=helm.sh/release.v1"

// A Store keeps Stoke's resources in Kubernetes, as custom resources. It implements [store.Store].
// It treats an object as deleted as soon as the object has a deletion timestamp, even if a finalizer still holds it.
type Store struct {
	Cluster *Cluster
	// Namespaces lists the namespaces that the installation serves. If it is empty, all namespaces are served.
	Namespaces []string
}

func resourceOf(k *kind.Kind) Resource { return Resource{k.APIVersion, k.Plural} }

// fieldQuery returns the query for listing or watching a kind with a field selector. For Secrets it adds
// allowedSecretsSelector, so that the API server filters out most of the Secrets that the store hides.
func fieldQuery(k *kind.Kind, selector string) url.Values {
	if k == kind.Secret {
		selector = strings.TrimPrefix(selector+","+allowedSecretsSelector, ",")
	}
	return url.Values{"fieldSelector": {selector}}
}

// hasAllowedType reports whether a Secret matches allowedSecretsSelector.
func hasAllowedType(secret *v1.Secret) bool {
	exclusions := strings.Split(allowedSecretsSelector, ",")
	return !slices.Contains(exclusions, "type!="+secret.Type)
}

// isHidden reports whether obj is a Secret that users must not reach through Stoke:
// a service account token, a Helm release, or one of the installation's own Secrets.
func (s *Store) isHidden(obj v1.Object) bool {
	secret, ok := obj.(*v1.Secret)
	if !ok {
		return false
	}
	isReserved := secret.Namespace == s.Cluster.Namespace && strings.HasPrefix(secret.Name, reservedPrefix)
	return isReserved || !hasAllowedType(secret)
}

// isVisible reports whether reads should return obj. They omit objects that are hidden or are being deleted.
func (s *Store) isVisible(obj v1.Object) bool {
	return obj.GetDeletionTimestamp() == nil && !s.isHidden(obj)
}

// path returns the URL path of the named object, or of the collection if no name is given.
// It returns an error if the installation does not serve the namespace, or if the name is invalid.
func (s *Store) path(k *kind.Kind, namespace string, name ...string) (string, error) {
	if len(s.Namespaces) > 0 && !slices.Contains(s.Namespaces, namespace) {
		served := strings.Join(s.Namespaces, ", ")
		return "", apierrors.NewBadRequest(fmt.Sprintf("name one of the namespaces that this installation serves: %s (the chart's value namespaces)", served))
	}
	// No object can have an invalid name, and a name such as "../x" must not become part of a URL.
	if len(name) > 0 && len(validation.IsDNS1123Subdomain(name[0])) > 0 {
		return "", apierrors.NewNotFound(k.Resource(), name[0])
	}
	return resourceOf(k).Path(namespace, name...), nil
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, k *kind.Kind, key store.Key) (v1.Object, error) {
	stored, err := s.read(ctx, k, key)
	return stored.Object, err
}

// read returns the stored document of an object. It returns a NotFound error if the object is hidden or is being deleted.
func (s *Store) read(ctx context.Context, k *kind.Kind, key store.Key) (document, error) {
	path, err := s.path(k, key.Namespace, key.Name)
	if err != nil {
		return document{}, err
	}
	stored, err := s.roundTrip(ctx, k, http.MethodGet, path, nil)
	if err != nil {
		return document{}, err
	}
	if !s.isVisible(stored.Object) {
		return document{}, apierrors.NewNotFound(k.Resource(), key.Name)
	}
	return stored, nil
}

// roundTrip sends a request to the API server, and decodes the object in the response.
func (s *Store) roundTrip(ctx context.Context, k *kind.Kind, method, path string, body any) (document, error) {
	var data json.RawMessage
	if err := s.Cluster.Call(ctx, method, path, body, &data); err != nil {
		return document{}, err
	}
	return decodeDocument(k, data)
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, k *kind.Kind, namespace string) (objects []v1.Object, resourceVersion string, err error) {
	scopes := []string{namespace}
	if namespace == "" {
		scopes = store.Scopes(s.Namespaces)
	}
	for _, scope := range scopes {
		listed, err := s.list(ctx, k, scope, "")
		if err != nil {
			return nil, "", err
		}
		objects = append(objects, listed.objects...)
		resourceVersion = listed.resourceVersion
	}
	slices.SortFunc(objects, func(a, b v1.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects, resourceVersion, nil
}

// An objectList is the result of a list request. A watch can continue from its resourceVersion.
type objectList struct {
	objects         []v1.Object
	resourceVersion string
}

// list returns the visible objects of a kind that are in a namespace and match a field selector.
func (s *Store) list(ctx context.Context, k *kind.Kind, namespace, fieldSelector string) (objectList, error) {
	path, err := s.path(k, namespace)
	if err != nil {
		return objectList{}, err
	}
	var objects []v1.Object
	resourceVersion, err := s.Cluster.List(ctx, path, fieldQuery(k, fieldSelector), func(item json.RawMessage) error {
		stored, err := decodeDocument(k, item)
		if err != nil {
			return err
		}
		if s.isVisible(stored.Object) {
			objects = append(objects, stored.Object)
		}
		return nil
	})
	if apierrors.IsNotFound(err) {
		return objectList{}, fmt.Errorf("the cluster has no CRD for %s; 'helm upgrade' installs it", k.Name)
	}
	return objectList{objects, resourceVersion}, err
}

// Create implements [store.Store].
func (s *Store) Create(ctx context.Context, obj v1.Object) (v1.Object, error) {
	k := kind.Of(obj)
	path, err := s.path(k, obj.GetNamespace())
	if err != nil {
		return nil, err
	}
	if s.isHidden(obj) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("in namespace %s, names that begin with %s are Stoke's own", obj.GetNamespace(), reservedPrefix))
	}
	body := kind.UserFields(obj)
	body.SetAnnotations(storedAnnotations(obj))
	stored, err := s.roundTrip(ctx, k, http.MethodPost, path, body)
	// The name may be taken by a deleted object that one of Fission's finalizers still holds.
	if apierrors.IsAlreadyExists(err) && s.removeFissionFinalizers(ctx, obj) {
		stored, err = s.roundTrip(ctx, k, http.MethodPost, path, body)
	}
	if apierrors.IsNotFound(err) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the cluster has no namespace %s; make it with 'kubectl create namespace %[1]s'", obj.GetNamespace()))
	}
	return stored.Object, err
}

// Update implements [store.Store].
func (s *Store) Update(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.readModifyWrite(ctx, obj, "", func(stored document) (any, error) { return stored.withSpecOf(obj) })
}

// UpdateStatus implements [store.Store].
func (s *Store) UpdateStatus(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.readModifyWrite(ctx, obj, "status", func(stored document) (any, error) { return stored.withStatusOf(obj) })
}

// readModifyWrite reads the stored document of obj, passes it to modify, and writes the result back.
// It retries after a conflict only if obj has no resource version, which means that the caller wants an unconditional write.
func (s *Store) readModifyWrite(ctx context.Context, obj v1.Object, subresource string, modify func(document) (any, error)) (v1.Object, error) {
	k := kind.Of(obj)
	path := resourceOf(k).Path(obj.GetNamespace(), obj.GetName(), subresource)
	for attempt := 1; ; attempt++ {
		stored, err := s.read(ctx, k, store.KeyOf(obj))
		if err != nil {
			return nil, err
		}
		if err := checkPreconditions(obj, stored.Object); err != nil {
			return nil, err
		}
		modified, err := modify(stored)
		if err != nil {
			return nil, err
		}
		written, err := s.roundTrip(ctx, k, http.MethodPut, path, modified)
		shouldRetry := apierrors.IsConflict(err) && obj.GetResourceVersion() == "" && attempt < maxWriteAttempts
		if !shouldRetry {
			return written.Object, err
		}
	}
}

// checkPreconditions returns a Conflict error if the given object has a UID or a resource version that differs from the stored object's.
func checkPreconditions(given, stored v1.Object) error {
	uidDiffers := given.GetUID() != "" && given.GetUID() != stored.GetUID()
	versionDiffers := given.GetResourceVersion() != "" && given.GetResourceVersion() != stored.GetResourceVersion()
	if uidDiffers || versionDiffers {
		return apierrors.NewConflict(kind.Of(given).Resource(), given.GetName(), errors.New("it has changed since it was read; read it again"))
	}
	return nil
}

// Delete implements [store.Store]. The returned object must carry the resource version of the deletion,
// which Kubernetes reports only to watches. So Delete lists the object, deletes it, and then watches from the list.
func (s *Store) Delete(ctx context.Context, obj v1.Object) (v1.Object, error) {
	k := kind.Of(obj)
	path, err := s.path(k, obj.GetNamespace(), obj.GetName())
	if err != nil {
		return nil, err
	}
	byName := "metadata.name=" + obj.GetName()
	listed, err := s.list(ctx, k, obj.GetNamespace(), byName)
	if err != nil {
		return nil, err
	}
	if len(listed.objects) == 0 {
		return nil, apierrors.NewNotFound(k.Resource(), obj.GetName())
	}
	stored := listed.objects[0]
	if err := checkPreconditions(obj, stored); err != nil {
		return nil, err
	}

	preconditions := metav1.NewUIDPreconditions(string(stored.GetUID()))
	if obj.GetResourceVersion() != "" {
		preconditions.ResourceVersion = new(obj.GetResourceVersion())
	}
	if err := s.Cluster.Call(ctx, http.MethodDelete, path, metav1.DeleteOptions{Preconditions: preconditions}, nil); err != nil {
		return nil, err
	}
	if len(stored.GetFinalizers()) > 0 {
		s.removeFissionFinalizers(ctx, obj)
	}

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for event, err := range s.watch(ctx, k, obj.GetNamespace(), byName, listed.resourceVersion) {
		if err == nil && event.Type == watch.Deleted {
			return event.Object, nil
		}
	}
	return stored, nil // The watch failed, but the deletion itself succeeded.
}
