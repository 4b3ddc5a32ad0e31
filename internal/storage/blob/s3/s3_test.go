package s3_test

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/blob"
	"github.com/stokefn/stoke/internal/storage/blob/blobtest"
	"github.com/stokefn/stoke/internal/storage/blob/s3"
	"github.com/stokefn/stoke/internal/storage/blob/s3/s3test"
)

// setCredentials puts AWS credentials in the environment. Without them, Open would ask the cloud metadata service for credentials.
func setCredentials(t *testing.T, accessKey, secretKey string) {
	t.Setenv("AWS_ACCESS_KEY_ID", accessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", secretKey)
	t.Setenv("AWS_SESSION_TOKEN", "")
}

func open(t *testing.T, url string) *s3.Store {
	t.Helper()
	store, err := s3.Open(t.Context(), s3.Config{URL: url, TempDir: t.TempDir()})
	stoketest.Must(t, err)
	return store
}

func wantRefusal(t *testing.T, url, want string) {
	t.Helper()
	if _, err := s3.Open(t.Context(), s3.Config{URL: url}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s: got %v, want %q", url, err, want)
	}
}

// proxyBucket starts a proxy in front of a bucket, and returns the bucket's URL at the proxy.
// The proxy forwards a request if allow returns true, and otherwise responds with 403.
func proxyBucket(t *testing.T, bucket string, allow func(*http.Request) bool) string {
	target, err := url.Parse(bucket)
	stoketest.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if allow(r) {
			proxy.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + target.Path
}

// The subtests share one S3 server, because a server takes seconds to start. Each subtest in the table uses a separate key prefix.
func TestStore(t *testing.T) {
	server := s3test.Start(t, "127.0.0.1")
	setCredentials(t, server.AccessKey, server.SecretKey)
	for _, tc := range []struct {
		name string
		test func(t *testing.T, url string)
	}{
		{"MeetsTheContract", meetsTheContract},
		{"ReadsTakeFewRequests", readsTakeFewRequests},
		{"ReadsEndWithTheReaderOrTheArchive", readsEndWithTheReaderOrTheArchive},
		{"UploadsLeaveNoFiles", uploadsLeaveNoFiles},
		{"ACancelledListFails", aCancelledListFails},
		{"OpenNeedsEveryPermission", openNeedsEveryPermission},
	} {
		t.Run(tc.name, func(t *testing.T) { tc.test(t, server.URL+"/"+tc.name) })
	}
	t.Run("ThePrefixIsOptional", func(t *testing.T) {
		info, err := open(t, server.URL).Put(t.Context(), "one", strings.NewReader("code"))
		stoketest.Must(t, err)
		stoketest.Must(t, open(t, server.URL+"/").Delete(t.Context(), "one", info.Sum))
	})
	t.Run("OpenSaysWhatIsWrong", func(t *testing.T) {
		wantRefusal(t, server.URL+"-absent", "create the bucket")
		setCredentials(t, server.AccessKey, "hunter2")
		wantRefusal(t, server.URL, "the credentials were refused")
	})
}

func meetsTheContract(t *testing.T, url string) {
	blobtest.Run(t, func(t *testing.T) blob.Store { return open(t, url+"/"+rand.Text()) })
}

func readsTakeFewRequests(t *testing.T, url string) {
	const files = 5000
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for i := range files {
		f, err := w.CreateHeader(&zip.FileHeader{Name: fmt.Sprint("node_modules/library/", i)})
		stoketest.Must(t, err)
		_, err = io.CopyN(f, rand.Reader, 1000)
		stoketest.Must(t, err)
	}
	stoketest.Must(t, w.Close())

	var gets atomic.Int32
	store := open(t, proxyBucket(t, url, func(r *http.Request) bool {
		if r.Method == http.MethodGet {
			gets.Add(1)
		}
		return true
	}))
	info, err := store.Put(t.Context(), "one", bytes.NewReader(archive.Bytes()))
	stoketest.Must(t, err)
	gets.Store(0)
	r, _, err := store.Open(t.Context(), "one", info.Sum)
	stoketest.Must(t, err)
	defer r.Close()

	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, archive.Bytes()) || gets.Load() != 1 {
		t.Errorf("Read: got %d bytes in %d requests, %v", len(got), gets.Load(), err)
	}
	gets.Store(0)
	if z, err := zip.NewReader(r, info.Size); err != nil || len(z.File) != files || gets.Load() > 3 {
		t.Errorf("the directory took %d requests, %v", gets.Load(), err)
	}
	got := make([]byte, info.Size-7)
	if n, err := r.ReadAt(got, 7); err != nil || !bytes.Equal(got, archive.Bytes()[7:]) {
		t.Errorf("ReadAt across blocks: got %d bytes, %v", n, err)
	}
}

func readsEndWithTheReaderOrTheArchive(t *testing.T, url string) {
	store := open(t, url)
	info, err := store.Put(t.Context(), "one", strings.NewReader("code"))
	stoketest.Must(t, err)
	r, _, err := store.Open(t.Context(), "one", info.Sum)
	stoketest.Must(t, err)
	wantReadsFail := func(want error) {
		t.Helper()
		_, errRead := r.Read(make([]byte, 1))
		_, errReadAt := r.ReadAt(make([]byte, 1), 0)
		if !errors.Is(errRead, want) || !errors.Is(errReadAt, want) {
			t.Errorf("got %v and %v, want %v", errRead, errReadAt, want)
		}
	}
	stoketest.Must(t, store.Delete(t.Context(), "one", info.Sum))
	wantReadsFail(blob.ErrNotFound)
	stoketest.Must(t, r.Close())
	wantReadsFail(fs.ErrClosed)
}

func uploadsLeaveNoFiles(t *testing.T, url string) {
	dir := filepath.Join(t.TempDir(), "uploads")
	store, err := s3.Open(t.Context(), s3.Config{URL: url, Region: "us-east-1", TempDir: dir})
	stoketest.Must(t, err)
	_, err = store.Put(t.Context(), "one", strings.NewReader("code"))
	stoketest.Must(t, err)
	if _, err := store.Put(t.Context(), "one", iotest.TimeoutReader(strings.NewReader("half"))); err == nil {
		t.Error("a failed upload was stored")
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func aCancelledListFails(t *testing.T, url string) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if infos, err := open(t, url).List(ctx, "one"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, %v", infos, err)
	}
}

func openNeedsEveryPermission(t *testing.T, url string) {
	for method, action := range map[string]string{"GET": "list", "PUT": "write to", "HEAD": "read from", "DELETE": "delete from"} {
		wantRefusal(t, proxyBucket(t, url, func(r *http.Request) bool { return r.Method != method }), "cannot "+action+" bucket")
	}
}

func TestOpenSaysWhatIsWrongWithAURL(t *testing.T) {
	setCredentials(t, "access", "secret")
	gone := httptest.NewServer(nil)
	gone.Close()
	host := gone.Listener.Addr().String()
	for _, url := range []string{
		"", "s3://" + host + "/bucket", host + "/bucket", "http:///bucket", gone.URL, gone.URL + "/b",
		gone.URL + "/bucket/../other", gone.URL + "/bucket//prefix", gone.URL + "/bucket?key=hunter2",
	} {
		wantRefusal(t, url, "http(s)://ENDPOINT/BUCKET[/PREFIX]")
	}
	wantRefusal(t, "http://access:hunter2@"+host+"/bucket", "put them in AWS_ACCESS_KEY_ID")
	wantRefusal(t, gone.URL+"/bucket", "can be reached")
}
