package fetcher_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// A fixture holds a cache under test. It is also the cache's source, so that it can count and delay fetches.
type fixture struct {
	*fetcher.Cache
	t                 *testing.T
	blobs             *blob.Dir
	blobDir, cacheDir string
	fetches           atomic.Int32
	delay             time.Duration
}

// newFixture returns a cache that keeps up to maxUnusedBytes of unused code.
func newFixture(t *testing.T, maxUnusedBytes int64) *fixture {
	f := &fixture{t: t, blobDir: t.TempDir(), cacheDir: stoketest.Dir(t, map[string]string{"earlier/run": ""})}
	limits := limit.Defaults()
	limits.CodeCache.Max = maxUnusedBytes
	limits.UnpackedSize.Max = 100
	var err error
	f.blobs, err = blob.OpenDir(f.blobDir)
	stoketest.Must(t, err)
	f.Cache, err = fetcher.OpenCache(f.cacheDir, f, limits)
	stoketest.Must(t, err)
	return f
}

func (f *fixture) Open(ctx context.Context, namespace, sum string) (blob.Reader, blob.Info, error) {
	f.fetches.Add(1)
	<-time.After(f.delay)
	return f.blobs.Open(ctx, namespace, sum)
}

func (f *fixture) put(content string) fetcher.Code {
	info, err := f.blobs.Put(f.t.Context(), "one", strings.NewReader(content))
	stoketest.Must(f.t, err)
	return fetcher.Code{Namespace: "one", Sum: info.Sum}
}

func (f *fixture) acquire(code fetcher.Code) (path string, release func()) {
	f.t.Helper()
	path, release, err := f.Acquire(f.t.Context(), code)
	stoketest.Must(f.t, err)
	return path, release
}

func (f *fixture) wantCached(entries int) {
	f.t.Helper()
	if got, err := os.ReadDir(f.cacheDir); err != nil || len(got) != entries {
		f.t.Errorf("the cache holds %v (%v), want %d entries", got, err, entries)
	}
}

func zipped(t *testing.T, content string) string {
	var b bytes.Buffer
	stoketest.Must(t, archive.Pack(&b, []archive.File{{Name: "lib/a.js", Path: stoketest.File(t, "a.js", content)}}))
	return b.String()
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s: got %q, %v; want %q", path, got, err, want)
	}
}

func TestAnArchiveIsUnpackedUnlessPackedIsSet(t *testing.T) {
	f := newFixture(t, 1000)
	zip := zipped(t, "inside")
	for _, tc := range []struct {
		stored     string
		packed     bool
		file, want string
	}{
		{stored: "plain", want: "plain"},
		{stored: zip, file: "lib/a.js", want: "inside"},
		{stored: zip, packed: true, want: zip},
	} {
		code := f.put(tc.stored)
		code.Packed = tc.packed
		path, _ := f.acquire(code)
		wantFile(t, filepath.Join(filepath.Dir(path), "deployarchive", tc.file), tc.want)
	}
}

func TestSimultaneousUsersShareOneFetchAndCanStopWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		f.delay = time.Minute
		code := f.put("code")
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				path, _, _ := f.Acquire(t.Context(), code)
				wantFile(t, path, "code")
			})
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, _, err := f.Acquire(ctx, code); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want DeadlineExceeded", err)
		}
		wg.Wait()
		if f.fetches.Load() != 1 {
			t.Errorf("fetched %d times, want once", f.fetches.Load())
		}
	})
}

func TestCachedCodeIsNotSharedWithAnotherNamespace(t *testing.T) {
	f := newFixture(t, 1000)
	code := f.put("code")
	f.acquire(code)
	code.Namespace = "two"
	if _, _, err := f.Acquire(t.Context(), code); !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
}

func TestEvictionRemovesTheLeastRecentlyUsedCodeThatIsNotInUse(t *testing.T) {
	f := newFixture(t, 2) // the cache has room for two unused archives of one byte each
	held, _ := f.acquire(f.put("held"))
	_, release := f.acquire(f.put("held"))
	release()

	var fetched string
	for name := range strings.SplitSeq("abacabc", "") {
		before := f.fetches.Load()
		path, release := f.acquire(f.put(name))
		wantFile(t, path, name)
		release()
		if f.fetches.Load() > before {
			fetched += name
		}
	}
	if fetched != "abcbc" {
		t.Errorf("fetched %s, want abcbc", fetched)
	}
	wantFile(t, held, "held")
	f.wantCached(3)
}

func TestADamagedArchiveIsRefusedUntilItIsStoredAgain(t *testing.T) {
	for content, damaged := range map[string]string{"code": "c0de", zipped(t, "code"): zipped(t, "c0de")} {
		f := newFixture(t, 1000)
		code := f.put(content)
		stoketest.Must(t, os.WriteFile(filepath.Join(f.blobDir, "one", code.Sum), []byte(damaged), 0o600))
		if _, _, err := f.Acquire(t.Context(), code); !errors.As(err, new(*blob.ChecksumError)) {
			t.Errorf("got %v, want a checksum error", err)
		}
		f.wantCached(0)
		f.acquire(f.put(content))
	}
}

func TestAnArchiveOverALimitIsRefused(t *testing.T) {
	f := newFixture(t, 1000)
	if _, _, err := f.Acquire(t.Context(), f.put(zipped(t, strings.Repeat("x", 101)))); !errors.As(err, new(*limit.ExceededError)) {
		t.Errorf("got %v, want a limit error", err)
	}
	f.wantCached(0)
}
