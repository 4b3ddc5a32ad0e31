// Package blob is content-addressed storage for code archives: each archive is identified by its SHA-256.
// Each namespace's archives are stored separately, so knowing a digest gives no access to another namespace's code.
package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
	"time"
)

// A Store holds archives.
type Store interface {
	// Put durably stores the contents of r as an archive. If reading r fails, nothing is stored.
	// If the namespace already has the same archive, Put updates the archive's [Info.Created] time.
	Put(ctx context.Context, namespace string, r io.Reader) (Info, error)
	// Open opens an archive for reading. It returns [ErrNotFound] if the archive does not exist.
	Open(ctx context.Context, namespace, sum string) (Reader, Info, error)
	// List returns a namespace's archives, sorted by SHA-256.
	List(ctx context.Context, namespace string) ([]Info, error)
	// Namespaces returns the sorted names of the namespaces that have archives.
	// The result may also include namespaces whose archives have all been deleted.
	Namespaces(ctx context.Context) ([]string, error)
	// Delete deletes an archive. It returns [ErrNotFound] if the archive does not exist.
	Delete(ctx context.Context, namespace, sum string) error
}

// A Reader reads a stored archive. It includes io.ReaderAt because reading a zip file needs random access.
type Reader interface {
	io.ReadCloser
	io.ReaderAt
}

// Info describes an archive.
type Info struct {
	// Sum is the SHA-256, in hex.
	Sum  string
	Size int64
	// Created is the time of the archive's latest Put. It comes from the store's clock, which may have a resolution
	// of one second. The grace period before an unused archive is deleted starts at this time.
	Created time.Time
}

// ErrNotFound is returned when a namespace has no archive with the requested SHA-256.
var ErrNotFound = errors.New("no such archive")

// Digest converts a hex SHA-256 to the form "sha256:HEX", which package statuses and function versions record.
func Digest(sum string) string { return "sha256:" + sum }

// Sum returns the hex SHA-256 in a digest of the form "sha256:HEX". It is the inverse of [Digest].
func Sum(digest string) string { return strings.TrimPrefix(digest, "sha256:") }

// A ChecksumError reports that the SHA-256 of an archive differs from the expected value.
type ChecksumError struct{ Want, Got string }

func (e *ChecksumError) Error() string {
	return fmt.Sprintf("checksum mismatch: expected SHA-256 %s, got %s", e.Want, e.Got)
}

// Verify wraps r in a reader that checks the SHA-256 of the data. If the data does not match sum, the reader
// returns a [*ChecksumError] in place of io.EOF. If sum is empty, nothing is checked.
func Verify(r io.Reader, sum string) io.Reader {
	if sum == "" {
		return r
	}
	return &verifier{r: r, hash: sha256.New(), want: sum}
}

type verifier struct {
	r    io.Reader
	hash hash.Hash
	want string
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	v.hash.Write(p[:n])
	if err == io.EOF {
		if got := hex.EncodeToString(v.hash.Sum(nil)); got != v.want {
			return n, &ChecksumError{Want: v.want, Got: got}
		}
	}
	return n, err
}
