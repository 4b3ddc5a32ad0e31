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
	attempts    = 5
	// probe is the object that Open writes and deletes. No namespace can have its name.
	probe = ".probe"
)

// Config says where archives are kept.
type Config struct {
	// URL is http(s)://ENDPOINT/BUCKET[/PREFIX]. With no Region, the bucket is asked for it.
	URL, Region string
	// TempDir holds uploads until their digest is known. The default is [os.TempDir].
	TempDir string
}

// Open returns a store, having checked that it can list, write, read and
// delete objects. Credentials come from the AWS_ variables, or else the shared
// credentials file, or else a web identity or the machine's role.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	endpoint, bucket, prefix, err := parse(cfg.URL)
	if err != nil {
		return nil, err
	}
	if cfg.TempDir != "" {
		if err := os.MkdirAll(cfg.TempDir, 0o700); err != nil {
			return nil, fmt.Errorf("cannot make the directory for uploads: %w", err)
		}
	}
	creds := credentials.NewChainCredentials([]credentials.Provider{
		&credentials.EnvAWS{},
		&credentials.FileAWSCredentials{},
		&credentials.IAM{Region: cfg.Region, Client: &http.Client{Timeout: 5 * time.Second}},
	})
	// A chain that finds nothing goes on anonymously, and searches again for each request.
	if found, err := creds.GetWithContext(nil); err != nil || found.SignerType.IsAnonymous() {
		return nil, fmt.Errorf("found no credentials for %s: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the server a role", cfg.URL)
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: creds, Secure: endpoint.Scheme == "https", Region: cfg.Region, MaxRetries: attempts,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as an S3 endpoint: %w", endpoint.Host, err)
	}
	s := &Store{client: client, bucket: bucket, prefix: prefix, tempDir: cfg.TempDir}
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// parse splits a store's URL. Its errors do not quote one that may hold a secret.
func parse(rawURL string) (endpoint *url.URL, bucket, prefix string, err error) {
	const form = "write it as http(s)://ENDPOINT/BUCKET[/PREFIX]"
	u, err := url.Parse(rawURL)
	if err != nil || u.RawQuery != "" || u.Fragment != "" || u.Opaque != "" {
		return nil, "", "", errors.New("the bucket's URL is malformed: " + form)
	}
	if u.User != nil {
		return nil, "", "", errors.New("the bucket's URL holds credentials: put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	location := strings.Trim(u.Path, "/")
	bucket, prefix, _ = strings.Cut(location, "/")
	if (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || path.Clean("/"+location) != "/"+location || s3utils.CheckValidBucketName(bucket) != nil {
		return nil, "", "", fmt.Errorf("%q is not a bucket's URL: %s", rawURL, form)
	}
	if prefix != "" {
		prefix += "/"
	}
	return u, bucket, prefix, nil
}

func (s *Store) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	key := s.prefix + probe
	if _, err := s.children(ctx, s.prefix); err != nil {
		return s.explain("list", err)
	}
	if _, err := s.client.PutObject(ctx, s.bucket, key, strings.NewReader(""), 0, "", "", putOptions); err != nil {
		return s.explain("write to", err)
	}
	// Another server that is starting may have deleted the probe.
	if _, err := s.client.StatObject(ctx, s.bucket, key, minio.StatObjectOptions{}); err != nil && !isMissing(err) {
		return s.explain("read from", err)
	}
	if err := s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{}); err != nil {
		return s.explain("delete from", err)
	}
	return nil
}

func (s *Store) explain(action string, err error) error {
	advice := "check that the URL is an S3 server's, and that the region is the bucket's"
	switch answer := minio.ToErrorResponse(err); {
	case answer.StatusCode == 0:
		advice = "check that the S3 server is at that address and can be reached"
	case answer.Code == minio.NoSuchBucket:
		advice = "create the bucket, or correct the URL"
	case answer.StatusCode == http.StatusForbidden, answer.StatusCode == http.StatusUnauthorized:
		advice = "the credentials were refused: check them, and that they may list, get, put and delete objects"
	}
	return fmt.Errorf("cannot %s bucket %s at %s (%w): %s", action, s.bucket, s.client.EndpointURL(), err, advice)
}
