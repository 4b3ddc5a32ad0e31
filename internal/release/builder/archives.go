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

// A finalError will happen again however often the same archive is tried.
type finalError struct{ error }

// lost reports whether an archive is not in the blob store, as when the resources
// have outlived an installation.
func (c *Controller) lost(ctx context.Context, pkg *v1.Package, digest string) bool {
	r, _, err := c.Blobs.Open(ctx, pkg.Namespace, blob.Sum(digest))
	if err == nil {
		_ = r.Close()
	}
	return errors.Is(err, blob.ErrNotFound)
}

// digestOf stores and checks the archive that a package gives, unless that has been done.
func (c *Controller) digestOf(ctx context.Context, pkg *v1.Package) (string, error) {
	if known := pkg.Status.SourceHash; known != "" && condition.IsCurrent(pkg) && !c.lost(ctx, pkg, known) {
		return known, nil
	}
	sum, err := c.obtain(ctx, pkg)
	if errors.As(err, new(*blob.ChecksumError)) || errors.As(err, new(*limit.Exceeded)) || errors.Is(err, errInward) {
		return "", &finalError{err}
	} else if err != nil {
		return "", err
	}
	return blob.Digest(sum), c.inspect(ctx, pkg.Namespace, sum)
}

// inspect refuses an archive that could not be unpacked.
func (c *Controller) inspect(ctx context.Context, namespace, sum string) error {
	r, info, err := c.Blobs.Open(ctx, namespace, sum)
	if errors.Is(err, blob.ErrNotFound) {
		return fmt.Errorf("archive %s has not been uploaded to namespace %s, or has been lost: upload it, or deploy the code again", sum, namespace)
	} else if err != nil {
		return err
	}
	defer r.Close()
	if archive.Is(r) {
		if _, err := archive.Open(r, info.Size, c.Limits); err != nil {
			return &finalError{err}
		}
	}
	return nil
}

func (c *Controller) obtain(ctx context.Context, pkg *v1.Package) (string, error) {
	a := kind.CodeOf(pkg)
	if sum, uploaded := strings.CutPrefix(a.URL, v1.UploadedArchivePrefix); uploaded {
		if a.Checksum.Sum != "" && a.Checksum.Sum != sum {
			return "", &blob.ChecksumError{Want: a.Checksum.Sum, Got: sum}
		}
		return sum, nil
	}
	if a.URL != "" {
		return c.download(ctx, pkg)
	}
	info, err := c.Blobs.Put(ctx, pkg.Namespace, blob.Verify(c.Limits.Archive.Reader(bytes.NewReader(a.Literal)), a.Checksum.Sum))
	if err != nil {
		return "", fmt.Errorf("the literal archive: %w", err)
	}
	return info.Sum, nil
}
