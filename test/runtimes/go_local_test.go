//go:build !cluster

package runtimes

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAPrebuiltGoPluginLoadsOnlyIfItsGoVersionMatches(t *testing.T) {
	stoke := harness.StartServer(t)
	stoketest.Need(t, stoketest.CCompiler)
	dir := stoketest.Dir(t, map[string]string{"f.go": goHandlers})
	build := exec.Command("go", "build", "-buildmode=plugin", "-o", "f.so", "f.go")
	build.Dir = dir
	build.Stderr = t.Output()
	build.Env = append(build.Environ(), "CGO_ENABLED=1")
	stoketest.Must(t, build.Run())
	stoke.Run("deploy", filepath.Join(dir, "f.so"), "--entrypoint=WithContext")
	stoke.Get("/f").Expect(t, http.StatusOK, "context <nil>")

	other := strings.ReplaceAll(harness.ReadFile(t, filepath.Join(dir, "f.so")), runtime.Version(), "go1.10"+runtime.Version()[len("go1.10"):])
	stoketest.Contains(t, stoke.Fail("deploy", stoketest.File(t, "f.so", other)), "the plugin was built with go1.10", "the server has "+runtime.Version())
}
