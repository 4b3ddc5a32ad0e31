package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	openTimeout = 30 * time.Second
	maxAttempts = 5
	// probeKey is the name of the object that Open writes and deletes to test its permissions.
	// It is not a valid namespace name, so it cannot collide with stored archives.
	probeKey = ".probe"
)

// Config specifies the bucket that stores archives.
type Config struct {
	// URL has the form http(s)://ENDPOINT/BUCKET[/PREFIX]. If Region is empty, the client looks up the bucket's region.
	URL, Region string
	// TempDir is the directory in which an upload is buffered until its SHA-256 is known. The default is [os.TempDir].
	TempDir string
}

// Open returns a store for a bucket, after checking that it can list, write, read and delete objects there.
// It looks for credentials in this order: the AWS_ environment variables, the shared
// credentials file, and then a web identity or the machine's IAM role.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	location, err := parseBucketURL(cfg.URL)
	if err != nil {
		return nil, err
	}
	if cfg.TempDir != "" {
		if err := os.MkdirAll(cfg.TempDir, 0o700); err != nil {
			return nil, fmt.Errorf("cannot create the directory for uploads: %w", err)
		}
	}
	creds := credentials.NewChainCredentials([]credentials.Provider{
		&credentials.EnvAWS{},
		&credentials.FileAWSCredentials{},
		&credentials.IAM{Region: cfg.Region, Client: &http.Client{Timeout: 5 * time.Second}},
	})
	// Fail now if there are no credentials. Otherwise the client would send anonymous requests,
	// and would repeat the search for credentials before each request.
	if found, err := creds.GetWithContext(nil); err != nil || found.SignerType.IsAnonymous() {
		return nil, fmt.Errorf("found no credentials for %s: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the server a role", cfg.URL)
	}
	client, err := minio.NewCore(location.host, &minio.Options{
		Creds:      creds,
		Secure:     location.isSecure,
		Region:     cfg.Region,
		MaxRetries: maxAttempts,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as an S3 endpoint: %w", location.host, err)
	}
	s := &Store{client: client, bucket: location.bucket, prefix: location.prefix, tempDir: cfg.TempDir}
	if err := s.checkAccess(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// A bucketLocation is the parsed form of [Config.URL].
type bucketLocation struct {
	host     string
	isSecure bool // whether the endpoint uses HTTPS
	bucket   string
	prefix   string // empty, or ending in a slash
}

// parseBucketURL parses [Config.URL]. An error quotes the URL only if the URL has no part that could hold a secret.
func parseBucketURL(rawURL string) (bucketLocation, error) {
	const advice = "write it as http(s)://ENDPOINT/BUCKET[/PREFIX]"
	parsed, err := url.Parse(rawURL)
	if err != nil || parsed.RawQuery != "" || parsed.Fragment != "" || parsed.Opaque != "" {
		return bucketLocation{}, errors.New("the bucket's URL is malformed: " + advice)
	}
	if parsed.User != nil {
		return bucketLocation{}, errors.New("the bucket's URL holds credentials: put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	bucketPath := strings.Trim(parsed.Path, "/")
	bucket, prefix, _ := strings.Cut(bucketPath, "/")
	isHTTP := parsed.Scheme == "http" || parsed.Scheme == "https"
	isCleanPath := path.Clean("/"+bucketPath) == "/"+bucketPath
	if !isHTTP || parsed.Host == "" || !isCleanPath || s3utils.CheckValidBucketName(bucket) != nil {
		return bucketLocation{}, fmt.Errorf("%q is not a bucket's URL: %s", rawURL, advice)
	}
	if prefix != "" {
		prefix += "/"
	}
	return bucketLocation{
		host:     parsed.Host,
		isSecure: parsed.Scheme == "https",
		bucket:   bucket,
		prefix:   prefix,
	}, nil
}

// checkAccess checks that the credentials allow listing, writing, reading and deleting objects, by trying each operation.
func (s *Store) checkAccess(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	key := s.prefix + probeKey
	if _, err := s.listChildren(ctx, s.prefix); err != nil {
		return s.accessError("list", err)
	}
	if _, err := s.client.PutObject(ctx, s.bucket, key, strings.NewReader(""), 0, "", "", putOptions); err != nil {
		return s.accessError("write to", err)
	}
	// A missing probe object is not an error, because another server that is starting may have deleted it.
	if _, err := s.client.StatObject(ctx, s.bucket, key, minio.StatObjectOptions{}); err != nil && !isMissing(err) {
		return s.accessError("read from", err)
	}
	if err := s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{}); err != nil {
		return s.accessError("delete from", err)
	}
	return nil
}

// accessError wraps an error from checkAccess with advice on how to fix the configuration.
func (s *Store) accessError(action string, err error) error {
	advice := "check that the URL is an S3 server's, and that the region is the bucket's"
	response := minio.ToErrorResponse(err)
	switch {
	case response.StatusCode == 0:
		advice = "check that the S3 server is at that address and can be reached"
	case response.Code == minio.NoSuchBucket:
		advice = "create the bucket, or correct the URL"
	case response.StatusCode == http.StatusForbidden, response.StatusCode == http.StatusUnauthorized:
		advice = "the credentials were refused: check them, and that they may list, get, put and delete objects"
	}
	return fmt.Errorf("cannot %s bucket %s at %s (%w): %s", action, s.bucket, s.client.EndpointURL(), err, advice)
}
