package apiserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/apiserver/ignored"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
)

// routerSyncTimeout is how long a write waits for the routers to see it.
const routerSyncTimeout = 5 * time.Second

var errVersionIsReadOnly = newStatusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
	"versions are made by Stoke, and never change; update the function")

func (a *API) createObject(w http.ResponseWriter, r *http.Request) error {
	return a.writeObject(w, r, http.StatusCreated, a.Store.Create)
}

func (a *API) replaceObject(w http.ResponseWriter, r *http.Request) error {
	return a.writeObject(w, r, http.StatusOK, func(ctx context.Context, obj v1.Object) (v1.Object, error) {
		if err := a.checkImmutableFields(r, obj); err != nil {
			return nil, err
		}
		return a.Store.Update(ctx, obj)
	})
}

// checkImmutableFields returns an error if obj alters an immutable field of the stored object that it replaces.
func (a *API) checkImmutableFields(r *http.Request, obj v1.Object) error {
	if k := kind.Of(obj); k != kind.Environment && !k.IsCore() {
		return nil
	}
	stored, err := a.findObject(r)
	if err != nil {
		return err
	}
	if problem := manifest.CheckChange(stored, obj); problem != nil {
		return invalidObject(obj, field.ErrorList{problem})
	}
	return nil
}

// writeObject reads an object from the request, checks it, and stores it by calling save.
// It responds with successCode and the stored object.
func (a *API) writeObject(w http.ResponseWriter, r *http.Request, successCode int, save func(context.Context, v1.Object) (v1.Object, error)) error {
	obj, unknownFields, err := a.readObject(r)
	if err != nil {
		return err
	}
	if err := a.admitObject(r, obj); err != nil {
		return err
	}
	stored, err := save(r.Context(), obj)
	if err != nil {
		return err
	}
	if kind.Of(stored).IsCore() {
		a.waitForRouters(w, r, store.MarkOf(stored), describe(stored))
	}

	for _, path := range unknownFields {
		warn(w, describe(stored), manifest.UnknownField(stored, path))
	}
	for _, warning := range ignored.Warnings(stored, a.IgnoredFields(stored)) {
		warn(w, describe(stored), warning)
	}
	if fn, ok := stored.(*v1.Function); ok {
		a.warnOfMissingDestinations(w, r, fn)
	}
	writeJSON(w, successCode, stored)
	return nil
}

// admitObject fills in the defaults of obj. It returns an error if obj is invalid, or if the request's token may not write it.
func (a *API) admitObject(r *http.Request, obj v1.Object) error {
	if version, ok := obj.(*v1.FunctionVersion); ok && !a.isBeingRestored(r.Context(), version) {
		return errVersionIsReadOnly
	}
	obj.Default()
	if problems := obj.Validate(); len(problems) > 0 {
		return invalidObject(obj, problems)
	}
	if err := applyNamespaceLimits(requestToken(r), obj); err != nil {
		return err
	}
	return a.checkAllowLocal(r, obj)
}

// isBeingRestored reports whether a version belongs to a function that is being restored from a dump, and is named for that function.
// A client may create a version only in that case.
func (a *API) isBeingRestored(ctx context.Context, version *v1.FunctionVersion) bool {
	spec := &version.Spec
	fn, err := a.Store.Get(ctx, kind.Function, store.SameNamespace(version, spec.FunctionName))
	if err != nil {
		return false
	}
	belongsToFunction := fn.GetUID() == spec.FunctionUID
	isRestoring := fn.GetAnnotations()[kind.RestoringAnnotation] != ""
	hasExpectedName := version.Name == kind.VersionName(spec.FunctionName, fmt.Sprint(spec.Sequence))
	return belongsToFunction && isRestoring && hasExpectedName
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
			warn(w, describe(fn), "its results go to function "+name+", which does not exist; they become dead letters until you create it")
		}
	}
}

func invalidObject(obj v1.Object, problems field.ErrorList) error {
	return apierrors.NewInvalid(obj.GetObjectKind().GroupVersionKind().GroupKind(), obj.GetName(), problems)
}

// readObject decodes the object in a request's body, and checks that it is the object that the URL names.
// It also returns the paths of the fields in the body that the object's kind does not have.
func (a *API) readObject(r *http.Request) (obj v1.Object, unknownFields []string, err error) {
	k, err := requestedKind(r)
	if err != nil {
		return nil, nil, err
	}
	if k == kind.FunctionVersion && r.Method != http.MethodPost {
		return nil, nil, errVersionIsReadOnly
	}
	unreadable := func(err error) error {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot read the %s: %v", k.Noun, err))
	}

	data, err := a.readResourceBody(r)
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

// readResourceBody reads a request's body. It returns a [limit.ExceededError] if the body is too large for a resource.
func (a *API) readResourceBody(r *http.Request) ([]byte, error) {
	if err := a.Limits.Resource.Check(r.ContentLength); err != nil {
		return nil, err
	}
	return io.ReadAll(a.Limits.Resource.Reader(r.Body))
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
