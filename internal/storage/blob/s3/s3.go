// Package s3 stores archives in a bucket of Amazon S3, or of a server that
// speaks its protocol, so that several servers can share them.
package s3

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/stokefn/stoke/internal/storage/blob"
)

// Store is a [blob.Store] with one object at PREFIX/NAMESPACE/SUM for each archive.
type Store struct {
	client *minio.Core
	bucket string
	// prefix is empty or ends in a slash.
	prefix  string
	tempDir string
}

// DisableContentSha256 turns off only the signing of chunks. The digest of
// the whole is sent in its place, for the server to check.
var putOptions = minio.PutObjectOptions{ContentType: "application/octet-stream", DisableContentSha256: true}

// Put implements [blob.Store]. It uploads in one request, which leaves no parts
// behind if it is cut short, and which Amazon limits to 5 GiB.
func (s *Store) Put(ctx context.Context, namespace string, r io.Reader) (blob.Info, error) {
	if err := blob.CheckNamespace(namespace); err != nil {
		return blob.Info{}, err
	}
	f, err := os.CreateTemp(s.tempDir, "stoke-upload-")
	if err != nil {
		return blob.Info{}, err
	}
	// Where an open file can be unlinked, not even a crash leaves it behind.
	if os.Remove(f.Name()) != nil {
		defer os.Remove(f.Name())
	}
	defer f.Close()

	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(f, hash), r)
	if err != nil {
		return blob.Info{}, err
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	if _, err := s.client.PutObject(ctx, s.bucket, s.key(namespace, sum), io.NewSectionReader(f, 0, size), size, "", sum, putOptions); err != nil {
		return blob.Info{}, s.failed("write to", err)
	}
	return s.stat(ctx, namespace, sum)
}

// Open implements [blob.Store]. The reader works until ctx is done.
func (s *Store) Open(ctx context.Context, namespace, sum string) (blob.Reader, blob.Info, error) {
	info, err := s.stat(ctx, namespace, sum)
	if err != nil {
		return nil, blob.Info{}, err
	}
	return newReader(ctx, info.Size, func(ctx context.Context, from, to int64) (io.ReadCloser, error) {
		var opts minio.GetObjectOptions
		if to-from < info.Size {
			opts.Set("Range", fmt.Sprintf("bytes=%d-%d", from, to-1))
		}
		body, _, _, err := s.client.GetObject(ctx, s.bucket, s.key(namespace, sum), opts)
		return body, s.failed("read from", err)
	}), info, nil
}

// List implements [blob.Store].
func (s *Store) List(ctx context.Context, namespace string) ([]blob.Info, error) {
	if !blob.IsNamespace(namespace) {
		return nil, nil
	}
	objects, err := s.children(ctx, s.key(namespace, ""))
	var infos []blob.Info
	for _, object := range objects {
		if blob.IsSum(object.Key) {
			infos = append(infos, infoOf(object.Key, object))
		}
	}
	slices.SortFunc(infos, func(a, b blob.Info) int { return strings.Compare(a.Sum, b.Sum) })
	return infos, s.failed("list", err)
}

// Namespaces implements [blob.Store].
func (s *Store) Namespaces(ctx context.Context) ([]string, error) {
	objects, err := s.children(ctx, s.prefix)
	var namespaces []string
	for _, object := range objects {
		if name, isDir := strings.CutSuffix(object.Key, "/"); isDir && blob.IsNamespace(name) {
			namespaces = append(namespaces, name)
		}
	}
	slices.Sort(namespaces)
	return namespaces, s.failed("list", err)
}

// Delete implements [blob.Store].
func (s *Store) Delete(ctx context.Context, namespace, sum string) error {
	// S3 deletes what is not there without complaint.
	if _, err := s.stat(ctx, namespace, sum); err != nil {
		return err
	}
	return s.failed("delete from", s.client.RemoveObject(ctx, s.bucket, s.key(namespace, sum), minio.RemoveObjectOptions{}))
}

func (s *Store) key(namespace, sum string) string { return s.prefix + namespace + "/" + sum }

func (s *Store) stat(ctx context.Context, namespace, sum string) (blob.Info, error) {
	if !blob.IsNamespace(namespace) || !blob.IsSum(sum) {
		return blob.Info{}, blob.ErrNotFound
	}
	object, err := s.client.StatObject(ctx, s.bucket, s.key(namespace, sum), minio.StatObjectOptions{})
	if err != nil {
		return blob.Info{}, s.failed("read from", err)
	}
	return infoOf(sum, object), nil
}

// children lists what is directly under a prefix, with keys relative to it.
func (s *Store) children(ctx context.Context, prefix string) ([]minio.ObjectInfo, error) {
	var objects []minio.ObjectInfo
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, object.Err
		}
		object.Key = strings.TrimPrefix(object.Key, prefix)
		objects = append(objects, object)
	}
	// A listing that is cancelled ends as if it were complete.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return objects, nil
}

func (s *Store) failed(action string, err error) error {
	switch {
	case err == nil:
		return nil
	case isMissing(err):
		return blob.ErrNotFound
	}
	return fmt.Errorf("cannot %s bucket %s: %w", action, s.bucket, err)
}

func isMissing(err error) bool { return minio.ToErrorResponse(err).Code == minio.NoSuchKey }

func infoOf(sum string, object minio.ObjectInfo) blob.Info {
	return blob.Info{Sum: sum, Size: object.Size, Created: object.LastModified}
}
