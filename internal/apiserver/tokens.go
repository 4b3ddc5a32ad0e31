package apiserver

import (
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

func (a *API) listTokens(w http.ResponseWriter, _ *http.Request) error {
	writeItems(w, a.Tokens.List())
	return nil
}

func (a *API) createToken(w http.ResponseWriter, r *http.Request) error {
	var t v1.Token
	decoder := json.NewDecoder(a.Limits.Resource.Reader(r.Body))
	decoder.DisallowUnknownFields() // a misspelt limit must not make a token without it
	if err := decoder.Decode(&t); err != nil {
		return apierrors.NewBadRequest("cannot read the token: " + err.Error())
	}
	if a.Unconfined && t.Namespace != "" && t.Access != v1.AccessRead && t.Access != v1.AccessCall {
		return apierrors.NewBadRequest("a token that writes cannot be kept to a namespace: " + unconfined + "; 'stoke check' says why")
	}
	t, err := a.Tokens.Create(r.Context(), t)
	if err != nil {
		return err
	}
	a.spread(w, r, store.Mark{}, "token "+t.Name)
	writeJSON(w, http.StatusCreated, t)
	return nil
}

func (a *API) revokeToken(w http.ResponseWriter, r *http.Request) error {
	if err := a.Tokens.Revoke(r.Context(), r.PathValue("name")); err != nil {
		return err
	}
	a.spread(w, r, store.Mark{}, "token "+r.PathValue("name"))
	w.WriteHeader(http.StatusNoContent)
	return nil
}
