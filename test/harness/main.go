package harness

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/stokefn/stoke/internal/cli"
	"github.com/stokefn/stoke/internal/server"
)

// Main is the body of each test package's TestMain. It puts the test binary on PATH as stoke, and runs the tests.
// The test binary is also the server, unless [stoketest.ServerProgram] names another program.
func Main(m *testing.M) {
	server.Init()
	// The -parallel flag is parsed later, and overrides this default.
	err := flag.Set("test.parallel", strconv.Itoa(testsPerPackage()))
	if err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"stoke": func() { os.Exit(cli.Main()) }})
}

// maxParallelTests returns how many tests should run at once, in all packages together.
// Two more tests than cores keep the cores busy while some tests wait. Many more tests would starve each other.
func maxParallelTests() int { return runtime.GOMAXPROCS(0) + 2 }

// isQuick is set by .ci/run, which has 30 minutes. .ci/full and a plain `make test` do not set it.
var isQuick = os.Getenv("STOKE_TEST_QUICK") != ""

// MainWithoutRaceDetector is like [Main], for a package that mostly tests what runs outside the server.
// In a quick run, its servers do not have the race detector.
func MainWithoutRaceDetector(m *testing.M) {
	if isQuick {
		_ = os.Unsetenv("STOKE_TEST_SERVER")
	}
	Main(m)
}

// SkipIfQuick skips the test in a quick run. It is for a test that spends most of a minute in another program, such as a compiler.
func SkipIfQuick(t *testing.T) {
	t.Helper()
	if isQuick {
		t.Skip("too slow for STOKE_TEST_QUICK; .ci/full runs it")
	}
}

// SkipIfShort skips the test under -short. .ci/run uses that flag on the cluster, and .ci/full does not.
// Disposable tests that take over ten seconds call it. So do slow conformance tests whose cases hardly depend on the backend.
func SkipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short; .ci/full runs it")
	}
}
