//go:build !cluster

package cli

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/project/starter"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestEachStartersFunctionGreets(t *testing.T) {
	stoketest.Need(t, stoketest.Python)
	stoke := harness.StartEmptyServer(t, "--cache-dir="+harness.SharedCacheDir(t))
	for _, language := range []string{"node", "python", "go"} {
		dir := t.TempDir()
		_, err := starter.Write(starter.Options{Dir: dir, Language: language})
		stoketest.Must(t, err)
		stoke.Run("deploy", filepath.Join(dir, "api"), "--name", language, "-e", "GREETING=Welcome")
		stoke.Get("/"+language+"?name=Ada").Expect(t, http.StatusOK, `"Welcome, Ada!"`)
	}
}
