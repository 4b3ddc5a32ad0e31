// Package blob stores archives under their SHA-256. Each namespace has its
// own, so knowing a digest gives no access to another namespace's code.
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
	// Put stores all that r yields, durably, or nothing if r fails. Bytes
	// that are already stored have their [Info.Created] renewed.
	Put(ctx context.Context, namespace string, r io.Reader) (Info, error)
	// Open returns an archive, or [ErrNotFound].
	Open(ctx context.Context, namespace, sum string) (Reader, Info, error)
	// List returns a namespace's archives in order of digest.
	List(ctx context.Context, namespace string) ([]Info, error)
	// Namespaces returns, in order, the namespaces that have archives, and
	// perhaps some that no longer do.
	Namespaces(ctx context.Context) ([]string, error)
	// Delete removes an archive, or returns [ErrNotFound].
	Delete(ctx context.Context, namespace, sum string) error
}

// A Reader reads an archive. Zip files need random access.
type Reader interface {
	io.ReadCloser
	io.ReaderAt
}

// Info describes an archive.
type Info struct {
	// Sum is the SHA-256, in hex.
	Sum  string
	Size int64
	// Created is the time of the latest Put, by the store's clock, which may
	// count whole seconds. An unused archive's grace period starts then.
	Created time.Time
}

// ErrNotFound says that a namespace has no archive with that digest.
var ErrNotFound = errors.New("no such archive")

// Digest returns a sum in the form that statuses and versions record.
func Digest(sum string) string { return "sha256:" + sum }

// Sum is the inverse of [Digest].
func Sum(digest string) string { return strings.TrimPrefix(digest, "sha256:") }

// A ChecksumError says that an archive's bytes are not those expected.
type ChecksumError struct{ Want, Got string }

func (e *ChecksumError) Error() string {
	return fmt.Sprintf("checksum mismatch: expected SHA-256 %s, got %s", e.Want, e.Got)
}

// Verify returns a reader that ends with a [*ChecksumError] in place of io.EOF
// unless r has the given SHA-256. An empty sum is not checked.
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
			return n, &ChecksumError{v.want, got}
		}
	}
	return n, err
}
