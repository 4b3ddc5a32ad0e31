package apiserver

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/blob"
)

func storedArchive(info blob.Info) v1.StoredArchive {
	return v1.StoredArchive{
		ID:      info.Sum,
		URL:     v1.UploadedArchivePrefix + info.Sum,
		Size:    info.Size,
		Created: info.Created.UTC(),
	}
}

func (a *API) listArchives(w http.ResponseWriter, r *http.Request) error {
	infos, err := a.Blobs.List(r.Context(), r.PathValue("namespace"))
	if err != nil {
		return err
	}
	var archives []v1.StoredArchive
	for _, info := range infos {
		archives = append(archives, storedArchive(info))
	}
	writeItems(w, archives)
	return nil
}

func (a *API) uploadArchive(w http.ResponseWriter, r *http.Request) error {
	var info blob.Info
	body := a.Limits.Archive.Reader(r.Body)
	err := a.Limits.Archive.Check(r.ContentLength)
	if err == nil {
		info, err = a.Blobs.Put(r.Context(), r.PathValue("namespace"), body)
	}
	switch {
	case errors.As(err, new(*limit.ExceededError)):
		return fmt.Errorf("the archive is %w", err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return apierrors.NewBadRequest("the upload was cut short")
	case err != nil:
		// Read the remainder of the body. Otherwise a client that is still sending would get a connection reset instead of the error.
		_, _ = io.Copy(io.Discard, body)
		return fmt.Errorf("store the archive: %w", err)
	}
	a.OnArchiveUploaded(r.Context(), r.PathValue("namespace"), info.Sum)
	writeJSON(w, http.StatusCreated, storedArchive(info))
	return nil
}

func (a *API) downloadArchive(w http.ResponseWriter, r *http.Request) error {
	content, info, err := a.Blobs.Open(r.Context(), r.PathValue("namespace"), r.PathValue("id"))
	if err != nil {
		return archiveError(r, err)
	}
	defer content.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", info.Created, io.NewSectionReader(content, 0, info.Size))
	return nil
}

func (a *API) deleteArchive(w http.ResponseWriter, r *http.Request) error {
	namespace := r.PathValue("namespace")
	sum := r.PathValue("id")
	users, err := a.findUsers(r.Context(), namespace, []*kind.Kind{kind.Package, kind.FunctionVersion}, func(user v1.Object) bool {
		return slices.Contains(kind.Archives(user), sum)
	})
	if err != nil {
		return err
	}
	if len(users) > 0 && !isQueryFlagSet(r, "force") {
		return inUseError("archive", sum, users)
	}
	if err := a.Blobs.Delete(r.Context(), namespace, sum); err != nil {
		return archiveError(r, err)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// archiveError turns [blob.ErrNotFound] into a 404 error, and returns any other error unchanged.
func archiveError(r *http.Request, err error) error {
	if errors.Is(err, blob.ErrNotFound) {
		return newStatusError(http.StatusNotFound, metav1.StatusReasonNotFound, "namespace %s has no archive %s", r.PathValue("namespace"), r.PathValue("id"))
	}
	return err
}
