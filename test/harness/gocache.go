//go:build !cluster

package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/stokefn/stoke/internal/stoketest"
)

// sharedCacheDir is a --cache-dir that all tests and all runs share, because compiling Go's standard library is slow.
var sharedCacheDir = filepath.Join(os.TempDir(), fmt.Sprint("stoke-test-cache-", os.Getuid()), "stoke")

var fillOnce sync.Once

// GoBuildCache is the path of the default namespace's Go build cache, below a server's --cache-dir.
const GoBuildCache = "/build-cache/default/go-build"

// SharedCacheDir returns a directory for a server's --cache-dir that holds the compiled Go standard library.
// It blocks until the cache is filled. Otherwise each parallel test would compile the library itself.
func SharedCacheDir(t *testing.T) string {
	fillOnce.Do(func() { fillSharedCache(t) })
	return sharedCacheDir
}

// fillSharedCache builds a Go function with the shared cache.
// A cache that does not exist yet starts as a copy of the Go build cache in $STOKE_TEST_GO_CACHE, if that is set.
func fillSharedCache(t *testing.T) {
	// Each test package is a separate process, so it takes a file lock to make the other packages wait.
	lock := flock.New(filepath.Dir(sharedCacheDir) + ".lock")
	stoketest.Must(t, lock.Lock())
	defer lock.Close()

	seed := os.Getenv("STOKE_TEST_GO_CACHE")
	_, err := os.Stat(sharedCacheDir + GoBuildCache)
	if seed != "" && errors.Is(err, fs.ErrNotExist) {
		copyForAnyUser(t, seed, sharedCacheDir+GoBuildCache)
	}
	stoke := stoketest.Start(t, "--cache-dir="+sharedCacheDir)
	stoke.Deploy("hello", "../../examples/hello")
	stoke.Stop()
}

// copyForAnyUser copies a directory atomically, and lets every user write in the copy.
// A server that runs as root runs each build as another user.
func copyForAnyUser(t *testing.T, from, to string) {
	partial := to + ".partial"
	stoketest.Must(t, os.RemoveAll(partial))
	stoketest.Must(t, os.MkdirAll(filepath.Dir(to), 0o700))
	stoketest.Must(t, os.CopyFS(partial, os.DirFS(from)))
	stoketest.Must(t, exec.Command("chmod", "-R", "a+rwX", partial).Run())
	stoketest.Must(t, os.Rename(partial, to))
}
