package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
)

// routerSyncTimeout is how long a write waits for the routers to see it.
const routerSyncTimeout = 5 * time.Second

var errVersionIsReadOnly = newStatusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
	"versions are made by Stoke, and never change; update the function")

var errReleaseIsReadOnly = newStatusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
	"a release never changes; submit another release")

func (a *API) createObject(w http.ResponseWriter, r *http.Request) error {
	if k, _ := requestedKind(r); k == kind.Release {
		return a.submitRelease(w, r)
	}
	obj, unknownFields, err := a.readObject(r)
	if err != nil {
		return err
	}
	if err := a.admitObject(r, nil, obj); err != nil {
		return err
	}
	created, err := store.Write(r.Context(), a.View, store.Store.Create, obj)
	if err != nil {
		return err
	}
	a.respondWithWritten(w, r, http.StatusCreated, created, unknownFields)
	return nil
}

func (a *API) replaceObject(w http.ResponseWriter, r *http.Request) error {
	obj, unknownFields, err := a.readObject(r)
	if err != nil {
		return err
	}
	// What may be written depends on the stored object, so the write must fail if that object changes first.
	// A client that gave no resource version wants the write to be made in any case, so it is tried again.
	mayRetry := func(err error) bool { return apierrors.IsConflict(err) && obj.GetResourceVersion() == "" }
	var updated v1.Object
	err = retry.OnError(replaceBackoff, mayRetry, func() error {
		stored, err := a.findObject(r)
		if err != nil {
			return err
		}
		admitted := obj.DeepCopyObject().(v1.Object)
		admitted.SetResourceVersion(cmp.Or(obj.GetResourceVersion(), stored.GetResourceVersion()))
		if err := a.admitObject(r, stored, admitted); err != nil {
			return err
		}
		updated, err = store.Write(r.Context(), a.View, store.Store.Update, admitted)
		return err
	})
	if err != nil {
		return err
	}
	a.respondWithWritten(w, r, http.StatusOK, updated, unknownFields)
	return nil
}

// replaceBackoff allows many attempts, because controllers' writes of an object's status cause conflicts.
var replaceBackoff = wait.Backoff{Steps: 20, Duration: time.Millisecond, Factor: 1.3, Jitter: 1}

// admitObject fills in the defaults of obj. It returns an error if obj is invalid, or if the request's token may not write it.
// stored is the object that obj replaces, or nil. A client can neither add nor remove the server's own annotations.
func (a *API) admitObject(r *http.Request, stored, obj v1.Object) error {
	kind.CopyServerAnnotations(obj, stored)
	if err := admission.Admit(requestToken(r), stored, obj); err != nil {
		return err
	}
	if route, isRoute := obj.(*v1.HTTPTrigger); isRoute {
		a.RouteKey.Sign(requestToken(r), route)
	}
	return nil
}

// respondWithWritten responds with an object that has just been stored, and with the warnings about it.
func (a *API) respondWithWritten(w http.ResponseWriter, r *http.Request, code int, stored v1.Object, unknownFields []string) {
	if kind.Of(stored).IsCore() {
		a.waitForRouters(w, r, store.MarkOf(stored), describe(stored))
	}
	for _, path := range unknownFields {
		warn(w, describe(stored), manifest.UnknownField(stored, path))
	}
	for _, warning := range a.Warnings(stored) {
		warn(w, describe(stored), warning)
	}
	if fn, ok := stored.(*v1.Function); ok {
		a.warnOfMissingDestinations(w, r, fn)
	}
	writeJSON(w, code, stored)
}

// waitForRouters waits until every router has seen a write. If the wait fails, it adds a warning about subject to the response.
// It is for changes that have no Ready condition on which the client could wait.
func (a *API) waitForRouters(w http.ResponseWriter, r *http.Request, mark store.Mark, subject string) {
	ctx, cancel := context.WithTimeout(r.Context(), routerSyncTimeout)
	defer cancel()
	if err := a.SyncRouters(ctx, mark); err != nil {
		warn(w, subject, "not every router has seen the change yet")
	}
}

// warnOfMissingDestinations adds a warning for each function that is to receive the results of fn but does not exist.
func (a *API) warnOfMissingDestinations(w http.ResponseWriter, r *http.Request, fn *v1.Function) {
	for _, destination := range kind.Destinations(fn) {
		name := destination.Function
		_, err := a.Store.Get(r.Context(), kind.Function, store.SameNamespace(fn, name))
		if apierrors.IsNotFound(err) {
			warn(w, describe(fn), admission.MissingDestination(name))
		}
	}
}

// readObject decodes the object in a request's body, and checks that it is the object that the URL names.
// It also returns the paths of the fields in the body that the object's kind does not have.
func (a *API) readObject(r *http.Request) (obj v1.Object, unknownFields []string, err error) {
	k, err := requestedKind(r)
	if err != nil {
		return nil, nil, err
	}
	if k == kind.FunctionVersion {
		return nil, nil, errVersionIsReadOnly
	}
	if k == kind.Release {
		return nil, nil, errReleaseIsReadOnly
	}
	return a.readObjectOf(r, k, a.Limits.Resource)
}

// readObjectOf is readObject for a given kind and limit.
func (a *API) readObjectOf(r *http.Request, k *kind.Kind, maxSize limit.Limit) (obj v1.Object, unknownFields []string, err error) {
	unreadable := func(err error) error {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot read the %s: %v", k.Noun, err))
	}

	data, err := readBody(r, maxSize)
	if errors.As(err, new(*limit.ExceededError)) {
		return nil, nil, fmt.Errorf("the %s is %w", k.Noun, err)
	}
	if err != nil {
		return nil, nil, unreadable(err)
	}
	obj = k.New()
	unknownFields, err = manifest.Decode(data, obj)
	if err != nil {
		return nil, nil, unreadable(err)
	}
	if err := applyURLIdentity(obj, k, objectKey(r)); err != nil {
		return nil, nil, err
	}
	return obj, unknownFields, nil
}

// readBody reads a request's body. It returns a [limit.ExceededError] if the body is too large.
func readBody(r *http.Request, maxSize limit.Limit) ([]byte, error) {
	if err := maxSize.Check(r.ContentLength); err != nil {
		return nil, err
	}
	return io.ReadAll(maxSize.Reader(r.Body))
}

// applyURLIdentity gives obj the kind, the namespace and the name that the URL names.
// It returns an error if obj already has a different kind, namespace or name. The URL of a POST has no name.
func applyURLIdentity(obj v1.Object, k *kind.Kind, key store.Key) error {
	if obj.GetNamespace() == "" {
		obj.SetNamespace(key.Namespace)
	}
	if obj.GetName() == "" {
		obj.SetName(key.Name)
	}
	kindInBody := obj.GetObjectKind().GroupVersionKind().Kind
	isOtherKind := kindInBody != "" && !strings.EqualFold(kindInBody, k.Name)
	isOtherNamespace := obj.GetNamespace() != key.Namespace
	isOtherName := key.Name != "" && obj.GetName() != key.Name
	if isOtherKind || isOtherNamespace || isOtherName {
		return apierrors.NewBadRequest(fmt.Sprintf("%s %s/%s in the body is not what the URL names", kindInBody, obj.GetNamespace(), obj.GetName()))
	}
	k.SetTypeMeta(obj)
	return nil
}
