package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// dependents lists who may use each kind. Those that need it refuse its
// deletion unless it is forced; the others are named in a warning, since
// Fission's users are used to deleting in that order.
var dependents = map[*kind.Kind]struct{ need, mention []*kind.Kind }{
	kind.Environment:     {need: []*kind.Kind{kind.Function}, mention: []*kind.Kind{kind.Package}},
	kind.Secret:          {need: []*kind.Kind{kind.Function, kind.QueueTrigger}},
	kind.ConfigMap:       {need: []*kind.Kind{kind.Function}},
	kind.Package:         {need: []*kind.Kind{kind.Function}},
	kind.Function:        {mention: append([]*kind.Kind{kind.Alias}, kind.Triggers...)},
	kind.Alias:           {need: append([]*kind.Kind{kind.Canary}, kind.Triggers...)},
	kind.FunctionVersion: {need: append([]*kind.Kind{kind.Function, kind.Alias, kind.Canary}, kind.Triggers...)},
}

func (a *API) delete(w http.ResponseWriter, r *http.Request) error {
	obj, err := a.find(r)
	if err != nil {
		return err
	}
	if err := a.applyPreconditions(r, obj); err != nil {
		return err
	}

	k := kind.Of(obj)
	uses := func(user v1.Object) bool {
		return kind.Uses(user, k, obj.GetName()) || a.servesFrom(r.Context(), user, obj)
	}
	needing, err := a.users(r.Context(), obj.GetNamespace(), dependents[k].need, uses)
	if err != nil {
		return err
	}
	if len(needing) > 0 && !isSet(r, "force") {
		return inUse(k.Noun, obj.GetName(), needing)
	}
	others, err := a.users(r.Context(), obj.GetNamespace(), dependents[k].mention, uses)
	if err != nil {
		return err
	}

	if obj, err = a.Store.Delete(r.Context(), obj); err != nil {
		return err
	}
	if users := slices.Concat(needing, others); len(users) > 0 {
		warn(w, title(obj), "was still used by "+some(users))
	}
	a.spread(w, r, store.MarkOf(obj), title(obj))
	writeJSON(w, http.StatusOK, redact(obj))
	return nil
}

// applyPreconditions makes obj the one that a request's DeleteOptions expect.
func (a *API) applyPreconditions(r *http.Request, obj v1.Object) error {
	var options metav1.DeleteOptions
	if err := json.NewDecoder(a.Limits.Resource.Reader(r.Body)).Decode(&options); err != nil && !errors.Is(err, io.EOF) {
		return apierrors.NewBadRequest("cannot read the DeleteOptions: " + err.Error())
	}
	obj.SetResourceVersion("")
	if p := options.Preconditions; p != nil {
		if p.UID != nil {
			obj.SetUID(*p.UID)
		}
		if p.ResourceVersion != nil {
			obj.SetResourceVersion(*p.ResourceVersion)
		}
	}
	return nil
}

// servesFrom reports whether user is a function that has moved away from an
// environment, but whose serving version has not.
func (a *API) servesFrom(ctx context.Context, user, used v1.Object) bool {
	fn, ok := user.(*v1.Function)
	if !ok || kind.Of(used) != kind.Environment || fn.Status.Version == fn.Status.LatestVersion {
		return false
	}
	version, err := a.Store.Get(ctx, kind.FunctionVersion, store.Beside(fn, fn.Status.Version))
	return err == nil && version.(*v1.FunctionVersion).Spec.Snapshot.Environment.Name == used.GetName()
}

// users names the objects of some kinds for which uses is true.
func (a *API) users(ctx context.Context, namespace string, kinds []*kind.Kind, uses func(v1.Object) bool) ([]string, error) {
	var names []string
	for _, k := range kinds {
		objects, _, err := a.Store.List(ctx, k, namespace)
		if err != nil {
			return nil, err
		}
		for _, user := range slices.DeleteFunc(objects, func(obj v1.Object) bool { return !uses(obj) }) {
			names = append(names, k.Noun+" "+user.GetName())
		}
	}
	return names, nil
}

func inUse(noun, name string, users []string) error {
	return refusal(http.StatusConflict, metav1.StatusReasonConflict, "%s %s is used by %s; delete or change what uses it first, or force the deletion", noun, name, some(users))
}

func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
