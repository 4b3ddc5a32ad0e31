package apiserver

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// previewPattern is the only POST that a read-only token may send, because it stores nothing.
const previewPattern = "POST /apis/stoke/v1" + namespacePath + "/releases/preview"

// readRelease decodes the release in a request's body. An unknown field is an error, because ignoring it could change the wrong things.
func (a *API) readRelease(r *http.Request) (*v1.Release, error) {
	obj, unknownFields, err := a.readObjectOf(r, kind.Release, a.Limits.Release)
	if err != nil {
		return nil, err
	}
	if len(unknownFields) > 0 {
		return nil, apierrors.NewBadRequest("the release has " + unknownFields[0] + ", which this server does not know")
	}
	return obj.(*v1.Release), nil
}

func (a *API) submitRelease(w http.ResponseWriter, r *http.Request) error {
	submitted, err := a.readRelease(r)
	if err != nil {
		return err
	}
	stored, err := a.Releases.Submit(r.Context(), requestToken(r), submitted)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, stored)
	return nil
}

func (a *API) previewRelease(w http.ResponseWriter, r *http.Request) error {
	submitted, err := a.readRelease(r)
	if err != nil {
		return err
	}
	preview, err := a.Releases.Preview(r.Context(), requestToken(r), submitted)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, preview)
	return nil
}

func (a *API) cancelRelease(w http.ResponseWriter, r *http.Request) error {
	if err := a.Releases.Cancel(requestToken(r), objectKey(r)); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// rollBackFunction submits the rollback of a function as a release. It responds with the function once that release has succeeded.
func (a *API) rollBackFunction(w http.ResponseWriter, r *http.Request) error {
	function := objectKey(r)
	rollback := &v1.Release{Spec: v1.ReleaseSpec{
		Subject:  v1.FunctionSubjectPrefix + function.Name,
		Rollback: &v1.Rollback{To: r.URL.Query().Get("to")},
	}}
	rollback.Namespace = function.Namespace
	submitted, err := a.Releases.Submit(r.Context(), requestToken(r), rollback)
	if err != nil {
		return err
	}
	ctx, cancel := a.streamContext(r)
	defer cancel()
	ended, err := a.Releases.Await(ctx, store.KeyOf(submitted))
	if err != nil {
		return apierrors.NewServiceUnavailable("the rollback goes on as release " + submitted.Name + ", but this server cannot follow it any more")
	}
	if ready := condition.Ready(ended); !ready.IsTrue() {
		return apierrors.NewServiceUnavailable("the rollback is not in effect: " + ready.Message)
	}
	fn, err := a.Store.Get(r.Context(), kind.Function, function)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, fn)
	return nil
}
