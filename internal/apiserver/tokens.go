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
	var requested v1.Token
	decoder := json.NewDecoder(a.Limits.Resource.Reader(r.Body))
	// If a misspelt field were ignored, the token would lack a limit that the client meant it to have.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&requested); err != nil {
		return apierrors.NewBadRequest("cannot read the token: " + err.Error())
	}
	canWrite := requested.Access != v1.AccessRead && requested.Access != v1.AccessCall
	if a.Unsandboxed && requested.Namespace != "" && canWrite {
		return apierrors.NewBadRequest("a token that can write cannot be limited to a namespace: " + unsandboxedReason + "; 'stoke check' says why")
	}
	created, err := a.Tokens.Create(r.Context(), requested)
	if err != nil {
		return err
	}
	a.waitForRouters(w, r, store.Mark{}, "token "+created.Name)
	writeJSON(w, http.StatusCreated, created)
	return nil
}

func (a *API) revokeToken(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	if err := a.Tokens.Revoke(r.Context(), name); err != nil {
		return err
	}
	a.waitForRouters(w, r, store.Mark{}, "token "+name)
	w.WriteHeader(http.StatusNoContent)
	return nil
}
