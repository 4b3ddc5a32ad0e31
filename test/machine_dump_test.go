//go:build !cluster

package test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestADumpOutlivesItsServerAndItsURLs(t *testing.T) {
	s := startEmptyServer(t)
	furnish(t, s.Platform)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answering("fetched")) }))
	s.Run("deploy", site.URL+"/remote.js", "--name=remote", "-n", "second")
	site.Close()
	file := filepath.Join(t.TempDir(), "all.zip")
	s.Run("dump", file, "--secrets")

	fresh := stoketest.Start(t)
	stoketest.Contains(t, fresh.Fail("restore", file, "-n", "one"), "-n moves a dump of one namespace")
	fresh.Run("restore", file)
	wantFurnished(t, fresh.Platform)
	fresh.Get("/second/remote").Expect(t, http.StatusOK, "fetched")
}
