package apiserver

import (
	"cmp"
	"net/http"
	"time"

	"github.com/stokefn/stoke/internal/resource/store"
)

// defaultStatsWindow is how much history the statistics cover if a request names no window.
const defaultStatsWindow = 15 * time.Minute

func (a *API) getInfo(w http.ResponseWriter, r *http.Request) error {
	info := a.Info
	info.Token = requestToken(r)
	writeJSON(w, http.StatusOK, info)
	return nil
}

func (a *API) listChecks(w http.ResponseWriter, r *http.Request) error {
	writeItems(w, a.Checks(r.Context()))
	return nil
}

func (a *API) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	a.Metrics.Handler(namespaceToRead(r)).ServeHTTP(w, r)
	return nil
}

func (a *API) listStats(w http.ResponseWriter, r *http.Request) error {
	window, err := windowParameter(r, "window")
	if err != nil {
		return err
	}
	step, err := windowParameter(r, "step")
	if err != nil {
		return err
	}
	function := store.Key{Namespace: namespaceToRead(r), Name: r.URL.Query().Get("function")}
	writeItems(w, a.Metrics.Stats(function, cmp.Or(window, defaultStatsWindow), step))
	return nil
}
