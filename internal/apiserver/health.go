package apiserver

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/health"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

func (a *API) listHealth(w http.ResponseWriter, r *http.Request) error {
	kinds := kind.Where(health.IsAssessed)
	if name := r.URL.Query().Get("kind"); name != "" {
		if !slices.Contains(kinds, kind.Named(name)) {
			return apierrors.NewBadRequest(fmt.Sprintf("the parameter kind must be one of %s, and not %q", joinKindNames(kinds), name))
		}
		kinds = []*kind.Kind{kind.Named(name)}
	}
	// An empty namespace or name in the filter matches every object.
	filter := store.Key{Namespace: namespaceToRead(r), Name: r.URL.Query().Get("name")}
	statsByFunction := map[store.Key]v1.Stats{}
	if slices.Contains(kinds, kind.Function) {
		for _, stats := range a.Metrics.Stats(filter, health.StatsWindow, health.StatsStep) {
			statsByFunction[store.Key{Namespace: stats.Namespace, Name: stats.Function}] = stats
		}
	}

	var items []v1.Health
	now := time.Now()
	unapplied := release.FindUnappliedReleases(a.View)
	for _, k := range kinds {
		for _, obj := range a.matchingObjects(k, filter) {
			key := store.KeyOf(obj)
			activity := health.Activity{Stats: statsByFunction[key], FailedRelease: unapplied.Failed(key)}
			items = append(items, health.Of(obj, activity, now))
		}
	}
	writeItems(w, items)
	return nil
}

func joinKindNames(kinds []*kind.Kind) string {
	var names []string
	for _, k := range kinds {
		names = append(names, k.Name)
	}
	return strings.Join(names, ", ")
}

// matchingObjects returns the view's objects of a kind that match a filter, sorted by namespace and name.
func (a *API) matchingObjects(k *kind.Kind, filter store.Key) []v1.Object {
	objects := slices.DeleteFunc(a.View.Objects(k), func(obj v1.Object) bool {
		return (filter.Namespace != "" && obj.GetNamespace() != filter.Namespace) || (filter.Name != "" && obj.GetName() != filter.Name)
	})
	slices.SortFunc(objects, func(x, y v1.Object) int {
		return cmp.Or(cmp.Compare(x.GetNamespace(), y.GetNamespace()), cmp.Compare(x.GetName(), y.GetName()))
	})
	return objects
}
