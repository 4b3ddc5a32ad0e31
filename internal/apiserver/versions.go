package apiserver

import (
	"math"
	"net/http"
)

func (a *API) listVersions(w http.ResponseWriter, r *http.Request) error {
	history, err := a.Functions.History(r.Context(), objectKey(r))
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, history)
	return nil
}

func (a *API) deleteOldVersions(w http.ResponseWriter, r *http.Request) error {
	keep, err := countParameter(r, "keep", 0, math.MaxInt32)
	if err != nil {
		return err
	}
	deleted, err := a.Functions.DeleteOldVersions(r.Context(), objectKey(r), keep)
	if err != nil {
		return err
	}
	writeItems(w, deleted)
	return nil
}
