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

// Repair queues a check of a version's archive. If the archive is damaged or missing, the controller
// recreates it from a package that produced it: from the package's literal, its URL or its source.
func (c *Controller) Repair(version *v1.FunctionVersion) {
	c.repairs.Add(store.SameNamespace(version, blob.Sum(version.Spec.PackageDigest)))
}

// repairArchive verifies an archive, and deletes it if it is damaged. If the archive was damaged or missing,
// the packages that produced it are queued to be reconciled. The name in the key is the archive's sum.
func (c *Controller) repairArchive(ctx context.Context, archive store.Key) error {
	err := c.verifyChecksum(ctx, archive)
	if err == nil {
		return nil
	}
	if errors.As(err, new(*blob.ChecksumError)) {
		c.Log.Error("deleting a damaged archive", "archive", archive.String(), "error", err)
		err = c.Blobs.Delete(ctx, archive.Namespace, archive.Name)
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

func (c *Controller) verifyChecksum(ctx context.Context, archive store.Key) error {
	r, _, err := c.Blobs.Open(ctx, archive.Namespace, archive.Name)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(io.Discard, blob.Verify(r, archive.Name))
	return err
}

// OnUploaded must be called after an archive is uploaded. It retries the packages that failed because the archive was missing.
func (c *Controller) OnUploaded(ctx context.Context, namespace, sum string) {
	for pkg := range c.View.Packages.All() {
		usesArchive := pkg.Namespace == namespace && kind.CodeOf(pkg).URL == v1.UploadedArchivePrefix+sum
		if usesArchive && condition.Ready(pkg).Reason == v1.ReasonFetchFailed {
			// Clear the old failure now, so that the client that uploaded the archive does not see it.
			// A conflict can be ignored, because it means that the package has already been updated.
			_ = c.writeStatus(ctx, pkg, v1.PackageStatus{BuildStatus: v1.BuildPending}, condition.Progressing("its archive has been uploaded"))
		}
	}
}
