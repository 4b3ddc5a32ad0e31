//go:build !cluster

package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestADumpRestoresWithoutItsServerOrItsArchiveURLs(t *testing.T) {
	stoke := harness.StartEmptyServer(t)
	createSampleResources(t, stoke.Platform)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, harness.Answering("fetched")) }))
	stoke.Run("deploy", site.URL+"/remote.js", "--name=remote", "-n", "second")
	site.Close()
	file := filepath.Join(t.TempDir(), "all.zip")
	stoke.Run("dump", file, "--secrets")

	fresh := stoketest.Start(t)
	stoketest.Contains(t, fresh.Fail("restore", file, "-n", "one"), "-n moves a dump of one namespace")
	fresh.Run("restore", file)
	checkSampleResources(t, fresh.Platform)
	fresh.Get("/second/remote").Expect(t, http.StatusOK, "fetched")
}
