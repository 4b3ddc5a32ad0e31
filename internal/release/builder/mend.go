package builder

import (
	"context"
	"errors"
	"io"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// Mend has a version's archive checked. One that is damaged or gone is made again
// from what its packages give: a literal, a URL or a source.
func (c *Controller) Mend(version *v1.FunctionVersion) {
	c.suspects.Add(store.Beside(version, blob.Sum(version.Spec.PackageDigest)))
}

func (c *Controller) mend(ctx context.Context, archive store.Key) error {
	r, _, err := c.Blobs.Open(ctx, archive.Namespace, archive.Name)
	if err == nil {
		_, err = io.Copy(io.Discard, blob.Verify(r, archive.Name))
		_ = r.Close()
	}
	if errors.As(err, new(*blob.ChecksumError)) {
		c.Log.Error("deleting a damaged archive", "archive", archive.String(), "error", err)
		err = c.Blobs.Delete(ctx, archive.Namespace, archive.Name)
	} else if err == nil {
		return nil
	}
	if err != nil && !errors.Is(err, blob.ErrNotFound) {
		return err
	}
	for pkg := range c.View.Packages.All() {
		if pkg.Namespace == archive.Namespace && pkg.Status.ContentHash == blob.Digest(archive.Name) {
			c.loopFor(pkg).Add(store.KeyOf(pkg))
		}
	}
	return nil
}

// Uploaded has the packages that lack an archive, which is now there, looked at again.
func (c *Controller) Uploaded(ctx context.Context, namespace, sum string) {
	for pkg := range c.View.Packages.All() {
		if pkg.Namespace == namespace && kind.CodeOf(pkg).URL == v1.UploadedArchivePrefix+sum && condition.Ready(pkg).Reason == v1.ReasonFetchFailed {
			// The uploader should not be told of the old failure. If this conflicts, there is news already.
			_ = c.write(ctx, pkg, v1.PackageStatus{BuildStatus: v1.BuildPending}, condition.Progressing("its archive has been uploaded"))
		}
	}
}
