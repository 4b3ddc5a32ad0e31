package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// requestedKind returns the kind that a request's path names. The path must be in the kind's API group.
func requestedKind(r *http.Request) (*kind.Kind, error) {
	k := kind.Named(r.PathValue("kind"))
	if k == nil || !strings.HasPrefix(r.URL.Path, k.APIPath()) {
		return nil, newStatusError(http.StatusNotFound, metav1.StatusReasonNotFound, "the API has no kind %q", r.PathValue("kind"))
	}
	return k, nil
}

// findObject returns the stored object that a request's path names.
func (a *API) findObject(r *http.Request) (v1.Object, error) {
	k, err := requestedKind(r)
	if err != nil {
		return nil, err
	}
	return a.Store.Get(r.Context(), k, objectKey(r))
}

// getObject responds with one object. Only a token with full access gets the values of a Secret.
func (a *API) getObject(w http.ResponseWriter, r *http.Request) error {
	obj, err := a.findObject(r)
	if err != nil {
		return err
	}
	redactForToken(requestToken(r), obj)
	writeJSON(w, http.StatusOK, obj)
	return nil
}

// A selection describes the objects that a list or a watch asks for.
type selection struct {
	caller    v1.Token
	kind      *kind.Kind
	namespace string
	labels    labels.Selector
	fields    fields.Selector
}

func parseSelection(r *http.Request) (selection, error) {
	k, err := requestedKind(r)
	if err != nil {
		return selection{}, err
	}
	labelSelector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	if err != nil {
		return selection{}, apierrors.NewBadRequest("labelSelector: " + err.Error())
	}
	fieldSelector, err := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	if err != nil {
		return selection{}, apierrors.NewBadRequest("fieldSelector: " + err.Error())
	}
	for _, requirement := range fieldSelector.Requirements() {
		if !selectableFields(k.New()).Has(requirement.Field) {
			return selection{}, apierrors.NewBadRequest(fmt.Sprintf("fieldSelector: %s is neither metadata.name nor metadata.namespace", requirement.Field))
		}
	}
	return selection{caller: requestToken(r), kind: k, namespace: namespaceToRead(r), labels: labelSelector, fields: fieldSelector}, nil
}

// selectableFields returns the fields of obj that a field selector can test.
func selectableFields(obj v1.Object) fields.Set {
	return fields.Set{"metadata.name": obj.GetName(), "metadata.namespace": obj.GetNamespace()}
}

func (s selection) matchesLabels(obj v1.Object) bool {
	return s.labels.Matches(labels.Set(obj.GetLabels()))
}

func (s selection) matchesFields(obj v1.Object) bool {
	return s.fields.Matches(selectableFields(obj))
}

// listSelected returns the objects in a selection, and the resource version of the list. Secrets are redacted.
func (a *API) listSelected(ctx context.Context, selected selection) ([]v1.Object, string, error) {
	objects, resourceVersion, err := a.Store.List(ctx, selected.kind, selected.namespace)
	if err != nil {
		return nil, "", err
	}
	objects = slices.DeleteFunc(objects, func(obj v1.Object) bool {
		return !selected.matchesLabels(obj) || !selected.matchesFields(obj)
	})
	for _, obj := range objects {
		redactSecret(obj)
		redactForToken(selected.caller, obj)
	}
	return objects, resourceVersion, nil
}

func (a *API) listObjects(w http.ResponseWriter, r *http.Request) error {
	selected, err := parseSelection(r)
	if err != nil {
		return err
	}
	if isQueryFlagSet(r, "watch") {
		return a.watchObjects(w, r, selected)
	}
	objects, resourceVersion, err := a.listSelected(r.Context(), selected)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, map[string]any{
		"apiVersion": selected.kind.APIVersion,
		"kind":       selected.kind.Name + "List",
		"metadata":   metav1.ListMeta{ResourceVersion: resourceVersion},
		"items":      append([]v1.Object{}, objects...),
	})
	return nil
}
