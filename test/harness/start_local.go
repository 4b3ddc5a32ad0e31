//go:build !cluster

package harness

import (
	"runtime"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// testsPerPackage returns how many tests of one package run at once. By default `go test` runs one package
// for each core, so each package gets that share of [maxParallelTests], rounded up.
func testsPerPackage() int {
	packages := runtime.GOMAXPROCS(0)
	return (maxParallelTests() + packages - 1) / packages
}

// StartNode starts a platform for a parallel test that runs Node functions or scripts.
func StartNode(t *testing.T) *stoketest.Platform {
	t.Helper()
	return StartServer(t).Platform
}

// StartWithPool is like [StartNode], but keeps the default pool of warm runtimes.
func StartWithPool(t *testing.T) *stoketest.Platform {
	t.Helper()
	return StartEmptyServer(t).Platform
}

// StartFlask starts a platform for a parallel test that runs Python functions. Its Python has Flask.
func StartFlask(t *testing.T) *stoketest.Platform {
	t.Helper()
	t.Parallel()
	stoketest.Need(t, stoketest.Flask)
	return stoketest.Start(t).Platform
}

// StartGo starts a platform for a parallel test that builds Go functions.
func StartGo(t *testing.T) *stoketest.Platform {
	t.Helper()
	t.Parallel()
	return stoketest.Start(t, "--cache-dir="+SharedCacheDir(t)).Platform
}

// StartAlone starts a platform for a test that needs the whole router.
// On one machine every test has a separate router, so this is the same as [StartNode].
func StartAlone(t *testing.T) *stoketest.Platform {
	t.Helper()
	return StartNode(t)
}

// StartServer starts a server with extra flags, for a parallel test that runs Node functions.
// The server keeps one warm Node runtime.
func StartServer(t *testing.T, flags ...string) *stoketest.Server {
	t.Helper()
	stoke := StartEmptyServer(t, flags...)
	stoke.SetPoolSize(1, "node")
	return stoke
}

// StartEmptyServer is like [StartServer], but creates no environment.
// An environment that the server creates on first use has the default pool of warm runtimes.
func StartEmptyServer(t *testing.T, flags ...string) *stoketest.Server {
	t.Helper()
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	return stoketest.Start(t, flags...)
}
