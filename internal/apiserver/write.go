package apiserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/kind"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/spec"
)

func (a *API) create(w http.ResponseWriter, r *http.Request) error {
	return a.write(w, r, http.StatusCreated, a.Store.Create)
}

func (a *API) replace(w http.ResponseWriter, r *http.Request) error {
	return a.write(w, r, http.StatusOK, func(ctx context.Context, obj v1.Object) (v1.Object, error) {
		if env, ok := obj.(*v1.Environment); ok {
			stored, err := a.find(r)
			if err != nil {
				return nil, err
			}
			if was := stored.(*v1.Environment).Spec.Version; env.Spec.Version != was {
				why := fmt.Sprintf("cannot change from %d; create another environment", was)
				return nil, invalid(obj, field.ErrorList{field.Invalid(field.NewPath("spec", "version"), env.Spec.Version, why)})
			}
		}
		return a.Store.Update(ctx, obj)
	})
}

func (a *API) write(w http.ResponseWriter, r *http.Request, code int, put func(context.Context, v1.Object) (v1.Object, error)) error {
	obj, unknown, err := a.receive(r)
	if err != nil {
		return err
	}
	obj.Default()
	if problems := obj.Validate(); len(problems) > 0 {
		return invalid(obj, problems)
	}
	if obj, err = put(r.Context(), obj); err != nil {
		return err
	}
	for _, path := range unknown {
		warn(w, obj, spec.UnknownField(path))
	}
	for _, warning := range spec.Ineffective(obj, a.Ignored(obj)) {
		warn(w, obj, warning)
	}
	writeJSON(w, code, obj)
	return nil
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
	if k == kind.FunctionVersion {
		return nil, nil, refusal(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "versions are made by Stoke, and never change; update the function")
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
