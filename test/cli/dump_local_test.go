//go:build !cluster

package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

func TestARestoredServerSendsEachRequestToTheSameFunction(t *testing.T) {
	stoke := harness.StartEmptyServer(t)
	deploy := func(name string, flags ...string) []string {
		return append([]string{"deploy", stoketest.File(t, name+".js", harness.Answering(name))}, flags...)
	}
	stoke.Run(deploy("owner", "--url=/same")...)
	stoke.Run(deploy("loser", "--no-route")...)
	stoke.Fail("route", "create", "loser", "--function=loser", "--prefix=/same", "--method=ANY")
	stoke.Run(deploy("cart", "--url=/shop/cart", "-n", "second")...)
	stoke.Run(deploy("shop", "--prefix=/shop")...)
	stoke.Run(deploy("user", "--url=/users/{id}")...)
	time.Sleep(time.Second) // Creation times are in whole seconds.
	stoke.Run(deploy("help", "--url=/{page:users|docs}/help", "--async-on-success=user")...)
	stoke.Run(deploy("api", "--url=/api", "-n", "shop", "--method=GET")...)
	stoke.Run(deploy("home", "--url=/")...)
	file := filepath.Join(t.TempDir(), "all.zip")
	stoke.Run("dump", file)

	fresh := stoketest.Start(t)
	_, output, _ := fresh.Try("restore", file)
	stoketest.Contains(t, output, "route loser is not ready")
	if strings.Contains(output, "does not exist") {
		t.Errorf("a function was restored before the function that receives its results:\n%s", output)
	}
	for path, want := range map[string]string{"/same": "owner", "/shop/cart": "cart", "/shop/other": "shop", "/users/help": "user", "/api": "api", "/": "home"} {
		stoke.Get(path).Expect(t, http.StatusOK, want)
		fresh.Get(path).Expect(t, http.StatusOK, want)
	}
}
