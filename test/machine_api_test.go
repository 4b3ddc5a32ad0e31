//go:build !cluster

package test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestTheServerKeepsItsSecrets(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	s := stoketest.Setup{Env: []string{"DATABASE_PASSWORD=hunter2"}}.Start(t)
	if info, err := os.Stat(filepath.Join(s.DataDir, "server.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("server.json is %v (error: %v)", info, err)
	}
	s.Create("f.js", `module.exports = async () => process.env;`)
	if seen := s.Run("fn", "test", "f"); strings.Contains(seen, "hunter2") || strings.Contains(seen, s.DataDir+`"`) {
		t.Errorf("the function saw %s", seen)
	}
}

func TestARestartExpiresWatchesAndKeepsRoutesInOrderOfAge(t *testing.T) {
	s := startServer(t)
	for _, namespace := range []string{"zebra", "ant"} {
		s.Run("deploy", "-n", namespace, stoketest.File(t, "f.js", answering(namespace)))
	}
	s.Run("route", "create", "-n", "zebra", "shop", "--function=f", "--prefix=/shop")
	s.Fail("route", "create", "-n", "ant", "shop", "--function=f", "--url=/shop/pay")
	before, err := s.Client.HTTPTriggers("zebra").Get(t.Context(), "shop")
	stoketest.Must(t, err)
	s.Run("route", "update", "-n", "zebra", "shop", "--keepprefix")

	s.Stop()
	s.Launch()
	s.Get("/shop/pay").Expect(t, http.StatusOK, "zebra")
	for _, err := range s.Client.HTTPTriggers("zebra").Watch(t.Context(), client.ListOptions{ResourceVersion: before.ResourceVersion}) {
		if !apierrors.IsResourceExpired(err) {
			t.Fatalf("got %v", err)
		}
	}
}
