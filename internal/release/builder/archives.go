package builder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// A permanentError is a problem with an archive that a retry cannot fix.
type permanentError struct{ error }

// isArchiveMissing reports whether the blob store lacks the archive with this digest in a package's namespace.
// That happens, for example, when Stoke is reinstalled and its resources are kept but its storage is not.
func (c *Controller) isArchiveMissing(ctx context.Context, pkg *v1.Package, digest string) bool {
	r, _, err := c.Blobs.Open(ctx, pkg.Namespace, blob.Sum(digest))
	if err == nil {
		_ = r.Close()
	}
	return errors.Is(err, blob.ErrNotFound)
}

// ensureArchive stores and checks the archive in a package's spec, and returns the archive's digest.
// It skips that work for a source archive that the status shows to be stored already.
func (c *Controller) ensureArchive(ctx context.Context, pkg *v1.Package) (string, error) {
	sourceDigest := pkg.Status.SourceHash
	if sourceDigest != "" && condition.IsCurrent(pkg) && !c.isArchiveMissing(ctx, pkg, sourceDigest) {
		return sourceDigest, nil
	}
	sum, err := c.storeArchive(ctx, pkg)
	if errors.As(err, new(*blob.ChecksumError)) || errors.As(err, new(*limit.ExceededError)) || errors.Is(err, errInternalAddress) {
		return "", &permanentError{err}
	}
	if err != nil {
		return "", err
	}
	return blob.Digest(sum), c.checkArchive(ctx, pkg.Namespace, sum)
}

// checkArchive returns an error if an archive is not in the blob store, or could not be unpacked within the server's limits.
func (c *Controller) checkArchive(ctx context.Context, namespace, sum string) error {
	r, info, err := c.Blobs.Open(ctx, namespace, sum)
	if errors.Is(err, blob.ErrNotFound) {
		return fmt.Errorf("archive %s has not been uploaded to namespace %s, or has been lost: upload it, or deploy the code again", sum, namespace)
	}
	if err != nil {
		return err
	}
	defer r.Close()
	if archive.IsArchive(r) {
		if _, err := archive.Open(r, info.Size, c.Limits); err != nil {
			return &permanentError{err}
		}
	}
	return nil
}

// storeArchive copies a package's archive into the blob store, from a URL or from the literal in the spec.
// An uploaded archive needs no copy. storeArchive returns the archive's SHA-256 sum.
func (c *Controller) storeArchive(ctx context.Context, pkg *v1.Package) (string, error) {
	code := kind.CodeOf(pkg)
	if sum, isUploaded := strings.CutPrefix(code.URL, v1.UploadedArchivePrefix); isUploaded {
		if code.Checksum.Sum != "" && code.Checksum.Sum != sum {
			return "", &blob.ChecksumError{Want: code.Checksum.Sum, Got: sum}
		}
		return sum, nil
	}
	if code.URL != "" {
		return c.download(ctx, pkg)
	}
	literal := c.Limits.Archive.Reader(bytes.NewReader(code.Literal))
	info, err := c.Blobs.Put(ctx, pkg.Namespace, blob.Verify(literal, code.Checksum.Sum))
	if err != nil {
		return "", fmt.Errorf("the literal archive: %w", err)
	}
	return info.Sum, nil
}
