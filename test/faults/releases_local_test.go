//go:build !cluster

package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAKilledServerFinishesItsRelease(t *testing.T) {
	stoke := harness.StartServer(t)
	dir := stoketest.Dir(t, map[string]string{
		"stoke.yaml": "name: shop\nfunctions: {api: {path: api.js, env-file: .env}, old: {path: api.js}}",
		"api.js":     harness.AnsweringWithN("old"), ".env": "N=1",
	})
	stoke.Run("deploy", dir)

	build := stoke.NewGate(t)
	load := stoke.NewGate(t)
	harness.WriteFile(t, dir, ".env", "N=2")
	harness.WriteFile(t, dir, "api.mjs", fmt.Sprintf("await fetch(%q); export default () => 'new' + process.env.N", load.URL))
	harness.WriteFile(t, dir, "stoke.yaml", fmt.Sprintf(
		"name: shop\nfunctions: {api: {path: api.mjs, env-file: .env}, built: {path: %s, environment: node, buildcmd: ./build.sh}}",
		harness.GatedProject(t, "built", build.URL)))
	deploy := stoke.Command("deploy", dir)
	stoketest.Must(t, deploy.Start())
	t.Cleanup(func() {
		_ = deploy.Process.Kill()
		_ = deploy.Wait()
	})

	for _, gate := range []*stoketest.Gate{build, load} {
		gate.Await(1)
		stoke.Kill()
		stoke.Launch()
		stoke.Get("/api").Expect(t, http.StatusOK, "old1")
		stoke.Get("/old").Expect(t, http.StatusOK, "old")
		stoke.Get("/built").Expect(t, http.StatusNotFound, "")
		gate.Open()
	}
	stoke.Run("releases", "follow", "shop-2")
	stoke.Get("/api").Expect(t, http.StatusOK, "new2")
	stoke.Get("/built").Expect(t, http.StatusOK, "built")
	stoke.Get("/old").Expect(t, http.StatusNotFound, "")
	stoketest.Equal(t, "the number of packages", strings.Count(stoke.Run("pkg", "list"), "\n"), 2)
	stoketest.Equal(t, "the number of Secrets", strings.Count(stoke.Run("secret", "list"), "\n"), 1)

	// A build prints a random number into its code, so the same answer shows that a rollback has built nothing.
	built := stoke.Get("/built").Body
	stoke.Run("rollback", "--project=shop")
	stoke.Run("rollback", "--project=shop", "--to=2")
	stoke.Get("/built").Expect(t, http.StatusOK, built)
}
