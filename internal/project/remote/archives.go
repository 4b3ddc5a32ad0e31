package remote

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// UploadCode uploads code that is too large to be stored inside its package. It does nothing for other code.
func (s *Session) UploadCode(ctx context.Context, namespace string, code pack.Code) error {
	if !code.NeedsUpload() {
		return nil
	}
	file, size, err := project.OpenSized(code.File)
	if err != nil {
		return err
	}
	defer file.Close()
	stored, err := s.Upload(ctx, namespace, file, size)
	if err == nil && stored.URL != code.URL {
		return fmt.Errorf("%s changed while it was read; try again", code.File)
	}
	return err
}

// Upload stores an archive on the server, and shows the progress.
func (s *Session) Upload(ctx context.Context, namespace string, content io.Reader, size int64) (v1.StoredArchive, error) {
	tracked, done := s.TrackUpload(content, size)
	defer done()
	return s.Client.UploadArchive(ctx, namespace, tracked, size)
}

// NoteWithheld tells the user which files were left out of the given code because they may hold secrets.
func (s *Session) NoteWithheld(code pack.Code) {
	if note := code.WithheldNote(); note != "" {
		s.Notef("%s", note)
	}
}

// HasCode reports whether a stored package shows that the server already has the given code. The package may be nil.
func HasCode(stored *v1.Package, code pack.Code) bool {
	return stored != nil && condition.Ready(stored).IsTrue() && kind.CodeOf(stored).URL == code.URL
}

// StoredSum returns the checksum under which the server keeps an archive of a package, or "" if it has no copy.
// which must point to the package's own Source or Deployment field.
func StoredSum(pkg *v1.Package, which *v1.Archive) string {
	sum, isUploaded := strings.CutPrefix(which.URL, v1.UploadedArchivePrefix)
	switch {
	case isUploaded:
		return sum
	case which == &pkg.Spec.Deployment:
		return blob.Sum(pkg.Status.ContentHash)
	case kind.IsSource(pkg):
		return blob.Sum(pkg.Status.SourceHash)
	}
	return ""
}

// OpenCode downloads an archive of a package. which must point to the package's own Source or Deployment field.
// For a package that is built, the deployment archive is the result of the build.
func (s *Session) OpenCode(ctx context.Context, pkg *v1.Package, which *v1.Archive) (io.ReadCloser, error) {
	sum := StoredSum(pkg, which)
	switch {
	case which.Type == v1.ArchiveLiteral:
		return io.NopCloser(bytes.NewReader(which.Literal)), nil
	case sum != "":
		return s.Client.OpenArchive(ctx, pkg.Namespace, sum)
	case which.URL != "":
		return nil, fmt.Errorf("the server has no copy of that archive of %s; it is at %s", kind.Title(pkg), which.URL)
	case kind.IsSource(pkg):
		return nil, fmt.Errorf("%s has not been built; see 'stoke pkg info %s'", kind.Title(pkg), pkg.Name)
	}
	return nil, fmt.Errorf("%s has no such archive", kind.Title(pkg))
}
