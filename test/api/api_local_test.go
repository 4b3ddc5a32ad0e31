//go:build !cluster

package api

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestTheServersTokenFileAndVariablesArePrivate(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	stoke := stoketest.Setup{Env: []string{"DATABASE_PASSWORD=hunter2"}}.Start(t)
	if info, err := os.Stat(filepath.Join(stoke.DataDir, "server.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("server.json is %v (error: %v)", info, err)
	}
	stoke.Create("f.js", `module.exports = async () => process.env;`)
	if seen := stoke.Run("fn", "test", "f"); strings.Contains(seen, "hunter2") || strings.Contains(seen, stoke.DataDir+`"`) {
		t.Errorf("the function saw %s", seen)
	}
}

func TestARestartExpiresWatchesAndKeepsRoutesInOrderOfAge(t *testing.T) {
	stoke := harness.StartServer(t)
	for _, namespace := range []string{"zebra", "ant"} {
		stoke.Run("deploy", "-n", namespace, stoketest.File(t, "f.js", harness.Answering(namespace)))
	}
	stoke.Run("route", "create", "-n", "zebra", "shop", "--function=f", "--prefix=/shop")
	stoke.Fail("route", "create", "-n", "ant", "shop", "--function=f", "--url=/shop/pay")
	before, err := stoke.Client.HTTPTriggers("zebra").Get(t.Context(), "shop")
	stoketest.Must(t, err)
	stoke.Run("route", "update", "-n", "zebra", "shop", "--keepprefix")

	stoke.Stop()
	stoke.Launch()
	stoke.Get("/shop/pay").Expect(t, http.StatusOK, "zebra")
	for _, err := range stoke.Client.HTTPTriggers("zebra").Watch(t.Context(), client.ListOptions{ResourceVersion: before.ResourceVersion}) {
		if !apierrors.IsResourceExpired(err) {
			t.Fatalf("got %v", err)
		}
	}
}
