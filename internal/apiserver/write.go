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
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

func (a *API) create(w http.ResponseWriter, r *http.Request) error {
	return a.write(w, r, http.StatusCreated, a.Store.Create)
}

var errVersion = refusal(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "versions are made by Stoke, and never change; update the function")

// isRestored reports whether a version is one that its function waits to be given.
func (a *API) isRestored(ctx context.Context, version *v1.FunctionVersion) bool {
	s := &version.Spec
	fn, err := a.Store.Get(ctx, kind.Function, store.Beside(version, s.FunctionName))
	return err == nil && fn.GetUID() == s.FunctionUID && fn.GetAnnotations()[kind.RestoringAnnotation] != "" &&
		version.Name == kind.VersionName(s.FunctionName, fmt.Sprint(s.Sequence))
}

func (a *API) replace(w http.ResponseWriter, r *http.Request) error {
	return a.write(w, r, http.StatusOK, func(ctx context.Context, obj v1.Object) (v1.Object, error) {
		if k := kind.Of(obj); k == kind.Environment || k.IsCore() {
			stored, err := a.find(r)
			if err != nil {
				return nil, err
			}
			if problem := spec.CheckChange(stored, obj); problem != nil {
				return nil, invalid(obj, field.ErrorList{problem})
			}
		}
		return a.Store.Update(ctx, obj)
	})
}

// spread waits until routers have acted on a change that has no status to say so.
func (a *API) spread(w http.ResponseWriter, r *http.Request, mark store.Mark, about string) {
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	if a.Sync(ctx, mark) != nil {
		warn(w, about, "not every router has seen the change yet")
	}
}

func (a *API) write(w http.ResponseWriter, r *http.Request, code int, put func(context.Context, v1.Object) (v1.Object, error)) error {
	obj, unknown, err := a.receive(r)
	if err != nil {
		return err
	}
	if version, ok := obj.(*v1.FunctionVersion); ok && !a.isRestored(r.Context(), version) {
		return errVersion
	}
	obj.Default()
	if problems := obj.Validate(); len(problems) > 0 {
		return invalid(obj, problems)
	}
	if err := bound(bearerOf(r), obj); err != nil {
		return err
	}
	if err := a.checkAllowLocal(r, obj); err != nil {
		return err
	}
	if obj, err = put(r.Context(), obj); err != nil {
		return err
	}
	if kind.Of(obj).IsCore() {
		a.spread(w, r, store.MarkOf(obj), title(obj))
	}
	for _, path := range unknown {
		warn(w, title(obj), spec.UnknownField(obj, path))
	}
	for _, warning := range spec.Ineffective(obj, a.Ignored(obj)) {
		warn(w, title(obj), warning)
	}
	if fn, ok := obj.(*v1.Function); ok && fn.Spec.Invocation != nil {
		a.checkDestinations(w, r, fn)
	}
	writeJSON(w, code, obj)
	return nil
}

func (a *API) checkDestinations(w http.ResponseWriter, r *http.Request, fn *v1.Function) {
	for _, to := range []*v1.Destination{fn.Spec.Invocation.OnSuccess, fn.Spec.Invocation.OnFailure} {
		if to == nil || to.Function == nil {
			continue
		}
		if _, err := a.Store.Get(r.Context(), kind.Function, store.Beside(fn, to.Function.Name)); apierrors.IsNotFound(err) {
			warn(w, title(fn), "its results go to function "+to.Function.Name+", and are dead letters until that exists")
		}
	}
}

func invalid(obj v1.Object, problems field.ErrorList) error {
	return apierrors.NewInvalid(obj.GetObjectKind().GroupVersionKind().GroupKind(), obj.GetName(), problems)
}

// receive reads the object in a request's body, and checks it against the path.
func (a *API) receive(r *http.Request) (obj v1.Object, unknown []string, err error) {
	k, err := kindOf(r)
	if err != nil {
		return nil, nil, err
	}
	if k == kind.FunctionVersion && r.Method != http.MethodPost {
		return nil, nil, errVersion
	}
	var data []byte
	if err = a.Limits.Resource.Check(r.ContentLength); err == nil {
		data, err = io.ReadAll(a.Limits.Resource.Reader(r.Body))
	}
	if errors.As(err, new(*limit.Exceeded)) {
		return nil, nil, fmt.Errorf("the %s is %w", k.Noun, err)
	}
	obj = k.New()
	if err == nil {
		unknown, err = spec.Decode(data, obj)
	}
	if err != nil {
		return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("cannot read the %s: %v", k.Noun, err))
	}

	key := keyOf(r)
	if obj.GetNamespace() == "" {
		obj.SetNamespace(key.Namespace)
	}
	if obj.GetName() == "" {
		obj.SetName(key.Name)
	}
	given := obj.GetObjectKind().GroupVersionKind().Kind
	if obj.GetNamespace() != key.Namespace || (key.Name != "" && obj.GetName() != key.Name) || (given != "" && !strings.EqualFold(given, k.Name)) {
		return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("%s %s/%s in the body is not what the URL names", given, obj.GetNamespace(), obj.GetName()))
	}
	k.Stamp(obj)
	return obj, unknown, nil
}
