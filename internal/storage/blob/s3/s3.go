// Package s3 stores archives in a bucket of Amazon S3 or of an S3-compatible
// server, so that several Stoke servers can share the same archives.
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

// putOptions applies to every upload. Despite its name, DisableContentSha256 turns off only the signing of each chunk.
// Put sends the SHA-256 of the whole archive instead, and the S3 server verifies it.
var putOptions = minio.PutObjectOptions{ContentType: "application/octet-stream", DisableContentSha256: true}

// Put implements [blob.Store]. It uploads the archive in a single request, because an interrupted multipart
// upload would leave parts behind. Amazon S3 limits a single request to 5 GiB.
func (s *Store) Put(ctx context.Context, namespace string, r io.Reader) (blob.Info, error) {
	if err := blob.CheckNamespace(namespace); err != nil {
		return blob.Info{}, err
	}
	file, err := os.CreateTemp(s.tempDir, "stoke-upload-")
	if err != nil {
		return blob.Info{}, err
	}
	// Unlink the file now, so that even a crash does not leave it behind.
	// On a system that cannot unlink an open file, remove the file after it is closed.
	if err := os.Remove(file.Name()); err != nil {
		defer os.Remove(file.Name())
	}
	defer file.Close()

	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), r)
	if err != nil {
		return blob.Info{}, err
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	if _, err := s.client.PutObject(ctx, s.bucket, s.key(namespace, sum), io.NewSectionReader(file, 0, size), size, "", sum, putOptions); err != nil {
		return blob.Info{}, s.wrapError("write to", err)
	}
	return s.stat(ctx, namespace, sum)
}

// Open implements [blob.Store]. The returned reader stops working when ctx ends.
func (s *Store) Open(ctx context.Context, namespace, sum string) (blob.Reader, blob.Info, error) {
	info, err := s.stat(ctx, namespace, sum)
	if err != nil {
		return nil, blob.Info{}, err
	}
	getRange := func(ctx context.Context, from, to int64) (io.ReadCloser, error) {
		var opts minio.GetObjectOptions
		if to-from < info.Size {
			opts.Set("Range", fmt.Sprintf("bytes=%d-%d", from, to-1))
		}
		body, _, _, err := s.client.GetObject(ctx, s.bucket, s.key(namespace, sum), opts)
		return body, s.wrapError("read from", err)
	}
	return newReader(ctx, info.Size, getRange), info, nil
}

// List implements [blob.Store].
func (s *Store) List(ctx context.Context, namespace string) ([]blob.Info, error) {
	if !blob.IsNamespace(namespace) {
		return nil, nil
	}
	objects, err := s.listChildren(ctx, s.key(namespace, ""))
	var infos []blob.Info
	for _, object := range objects {
		if blob.IsSum(object.Key) {
			infos = append(infos, infoOf(object.Key, object))
		}
	}
	slices.SortFunc(infos, func(a, b blob.Info) int { return strings.Compare(a.Sum, b.Sum) })
	return infos, s.wrapError("list", err)
}

// Namespaces implements [blob.Store].
func (s *Store) Namespaces(ctx context.Context) ([]string, error) {
	objects, err := s.listChildren(ctx, s.prefix)
	var namespaces []string
	for _, object := range objects {
		if name, isDir := strings.CutSuffix(object.Key, "/"); isDir && blob.IsNamespace(name) {
			namespaces = append(namespaces, name)
		}
	}
	slices.Sort(namespaces)
	return namespaces, s.wrapError("list", err)
}

// Delete implements [blob.Store].
func (s *Store) Delete(ctx context.Context, namespace, sum string) error {
	// S3 reports success when asked to delete a missing object, so check first that the object exists.
	if _, err := s.stat(ctx, namespace, sum); err != nil {
		return err
	}
	return s.wrapError("delete from", s.client.RemoveObject(ctx, s.bucket, s.key(namespace, sum), minio.RemoveObjectOptions{}))
}

func (s *Store) key(namespace, sum string) string { return s.prefix + namespace + "/" + sum }

func (s *Store) stat(ctx context.Context, namespace, sum string) (blob.Info, error) {
	if !blob.IsNamespace(namespace) || !blob.IsSum(sum) {
		return blob.Info{}, blob.ErrNotFound
	}
	object, err := s.client.StatObject(ctx, s.bucket, s.key(namespace, sum), minio.StatObjectOptions{})
	if err != nil {
		return blob.Info{}, s.wrapError("read from", err)
	}
	return infoOf(sum, object), nil
}

// listChildren lists the objects and the subdirectories directly under prefix. The returned keys are relative to prefix.
func (s *Store) listChildren(ctx context.Context, prefix string) ([]minio.ObjectInfo, error) {
	var objects []minio.ObjectInfo
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, object.Err
		}
		object.Key = strings.TrimPrefix(object.Key, prefix)
		objects = append(objects, object)
	}
	// The iterator reports no error when ctx is cancelled, so a partial listing would look complete.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return objects, nil
}

// wrapError adds the action and the bucket's name to an error from S3.
// It returns [blob.ErrNotFound] for a missing object, and nil if err is nil.
func (s *Store) wrapError(action string, err error) error {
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
