package apiserver

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/resource/store"
)

func (a *API) metrics(w http.ResponseWriter, r *http.Request) error {
	a.Metrics.Handler(scopeOf(r)).ServeHTTP(w, r)
	return nil
}

func (a *API) stats(w http.ResponseWriter, r *http.Request) error {
	window, err := span(r, "window")
	step, stepErr := span(r, "step")
	if err = cmp.Or(err, stepErr); err == nil {
		writeItems(w, a.Metrics.Stats(store.Key{Namespace: scopeOf(r), Name: r.URL.Query().Get("function")}, cmp.Or(window, 15*time.Minute), step))
	}
	return err
}

// span reads a query parameter that is a length of history, or is absent.
func span(r *http.Request, name string) (time.Duration, error) {
	text := cmp.Or(r.URL.Query().Get(name), "0")
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > metrics.LongestWindow {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("the %s must be a duration such as 15m, of up to 24h, not %q", name, text))
	}
	return d, nil
}
