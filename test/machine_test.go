//go:build !cluster

package test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// startNode starts a platform for a test that runs Node functions.
func startNode(t *testing.T) *stoketest.Platform {
	t.Helper()
	return startServer(t).Platform
}

// startWithPool is startNode for a test that needs the default pool of warm runtimes.
func startWithPool(t *testing.T) *stoketest.Platform {
	t.Helper()
	return startEmptyServer(t).Platform
}

// startFlask starts a platform whose Python has Flask.
func startFlask(t *testing.T) *stoketest.Platform {
	t.Helper()
	t.Parallel()
	stoketest.Need(t, stoketest.Flask)
	return stoketest.Start(t).Platform
}

// goCache is kept between tests and runs, as Go's own is: it takes a while to compile the standard library.
var goCache = filepath.Join(os.TempDir(), fmt.Sprint("stoke-test-cache-", os.Getuid()), "stoke")

var goCacheFilled sync.Once

// compiledGo is where a server keeps the default namespace's Go build cache, below its --cache-dir.
const compiledGo = "/build-cache/default/go-build"

// filledGoCache returns goCache once it has the standard library. Without the wait, parallel tests would each compile that.
// If goCache does not exist yet, it begins as a copy of the Go build cache that $STOKE_TEST_GO_CACHE names.
func filledGoCache(t *testing.T) string {
	goCacheFilled.Do(func() {
		_, err := os.Stat(goCache + compiledGo)
		if seed := os.Getenv("STOKE_TEST_GO_CACHE"); seed != "" && errors.Is(err, fs.ErrNotExist) {
			copyForAnyUser(t, seed, goCache+compiledGo)
		}
		s := stoketest.Start(t, "--cache-dir="+goCache)
		s.Deploy("hello", "../examples/hello")
		s.Stop()
	})
	return goCache
}

// copyForAnyUser copies a directory, whole or not at all, and lets every user write in the copy.
// Under a root server, a build runs as a user of its own.
func copyForAnyUser(t *testing.T, from, to string) {
	partial := to + ".partial"
	stoketest.Must(t, os.RemoveAll(partial))
	stoketest.Must(t, os.MkdirAll(filepath.Dir(to), 0o700))
	stoketest.Must(t, os.CopyFS(partial, os.DirFS(from)))
	stoketest.Must(t, exec.Command("chmod", "-R", "a+rwX", partial).Run())
	stoketest.Must(t, os.Rename(partial, to))
}

// startGo starts a platform for a test that builds Go functions.
func startGo(t *testing.T) *stoketest.Platform {
	t.Helper()
	t.Parallel()
	return stoketest.Start(t, "--cache-dir="+filledGoCache(t)).Platform
}

// startAlone starts a platform for a test that needs the whole router. On one machine, every test has its own.
func startAlone(t *testing.T) *stoketest.Platform {
	t.Helper()
	return startNode(t)
}

// startServer starts a server with flags, for a parallel test that runs Node functions. It keeps one warm Node runtime.
func startServer(t *testing.T, flags ...string) *stoketest.Server {
	t.Helper()
	s := startEmptyServer(t, flags...)
	s.SetPoolSize(1, "node")
	return s
}

// startEmptyServer is startServer for a test that needs the default pool of warm runtimes, or a server with no environment.
func startEmptyServer(t *testing.T, flags ...string) *stoketest.Server {
	t.Helper()
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	return stoketest.Start(t, flags...)
}

func awaitEnded(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		stoketest.Eventually(t, fmt.Sprint("process ", pid, " has ended"), func() bool { return !stoketest.Alive(pid) })
	}
}
