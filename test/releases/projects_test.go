package releases

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// projectFile returns a stoke.yaml whose stage "test" has the test's namespace and host. functions is a YAML mapping.
func projectFile(stoke *stoketest.Platform, functions string) string {
	return fmt.Sprintf("name: shop\nfunctions: {%s}\nstages: {test: {namespace: %s, host: '%s'}}\n", functions, stoke.Namespace, stoke.Host)
}

func TestAProjectIsReleasedAndRolledBackUnderLoad(t *testing.T) {
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{
		"stoke.yaml": projectFile(stoke, "api: {path: api.js, env-file: .env}, old: {path: other.js}"),
		"api.js":     harness.AnsweringWithN("one"), "other.js": harness.Answering("other"), ".env": "N=1",
	})
	deploy := []string{"deploy", dir, "--stage=test"}
	stoke.Run(deploy...)
	stop := stoke.SteadyLoad(t, "/api")

	harness.WriteFile(t, dir, "stoke.yaml", projectFile(stoke, "api: {path: api.js, env-file: .env}, new: {path: new.js}"))
	harness.WriteFile(t, dir, "api.js", harness.AnsweringWithN("two"))
	harness.WriteFile(t, dir, ".env", "N=2")
	harness.WriteFile(t, dir, "new.js", "not valid(")
	stoketest.Contains(t, stoke.Fail(deploy...), "stoke.yaml:2: new-v1 failed to load: new.js:1: SyntaxError", "nothing was changed")
	expectOnlyBody(t, stoke, "/api", "one1")
	stoketest.Equal(t, "the stored value", stoke.Run("secret", "get", "api-env", "--key=N"), "1")

	harness.WriteFile(t, dir, "new.js", harness.Answering("new"))
	stoke.Run(deploy...)
	expectOnlyBody(t, stoke, "/api", "two2")
	stoke.Get("/new").Expect(t, http.StatusOK, "new")
	stoke.Get("/old").Expect(t, http.StatusNotFound, "")

	stoke.Run("rollback", "--project=shop")
	expectOnlyBody(t, stoke, "/api", "one1")
	stoke.Get("/old").Expect(t, http.StatusOK, "other")
	stoke.Get("/new").Expect(t, http.StatusNotFound, "")
	stop()
	stoketest.Contains(t, stoke.Run("releases", "--project=shop"), "Failed", "function old deleted", "rollback to 1")
	stoketest.Equal(t, "the number of packages", strings.Count(stoke.Run("pkg", "list"), "\n"), 2)
}

func TestADeployKeepsWhatIsChangedWhileItBuilds(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Answering("old")))
	gate := stoke.NewGate(t)
	deploy := stoke.Command("deploy", harness.GatedProject(t, "new", gate.URL), "--name=f", "--env=node", "--buildcmd=./build.sh")
	stoketest.Must(t, deploy.Start())
	gate.Await(1)
	stoke.Run("route", "update", "f", "--require-token")

	// The server finishes the release without its client.
	stoketest.Must(t, deploy.Process.Kill())
	_ = deploy.Wait()
	gate.Open()
	stoke.Run("releases", "follow", "function.f-2")
	stoke.Get("/f").Expect(t, http.StatusUnauthorized, "")
	stoke.Get("/f", "Authorization: Bearer "+stoke.Token).Expect(t, http.StatusOK, "new")
}

func TestNoAnonymousCallReachesACanaryThatRequiresAToken(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Answering("public")))
	private := stoketest.File(t, "f.js", harness.Answering("private"))
	deploy := stoke.Command("deploy", private, "--require-token", "--canary", "--increment-step=90")
	stoketest.Must(t, deploy.Start())
	stoketest.Eventually(t, "the canary has begun", func() bool {
		for range 20 {
			if stoke.Get("/f").Body == "private" {
				t.Fatal("an anonymous call reached the new code")
			}
		}
		return stoke.Get("/f", "Authorization: Bearer "+stoke.Token).Body == "private"
	})

	stoke.Run("releases", "cancel", "function.f-2")
	if deploy.Wait() == nil {
		t.Error("the cancelled deploy succeeded")
	}
	stoke.Get("/f").Expect(t, http.StatusUnauthorized, "")
	stoke.Get("/f", "Authorization: Bearer "+stoke.Token).Expect(t, http.StatusOK, "public")
}
