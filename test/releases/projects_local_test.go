//go:build !cluster

package releases

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestDeletingAFunctionThroughTheAPIDeletesWhatItsDeployMade(t *testing.T) {
	stoke := harness.StartNode(t)
	code := stoketest.File(t, "f.js", harness.Answering("f"))
	stoke.Deploy("f", code, "--cron", harness.LeapDayCron, "--topic=orders", "--env-file", stoketest.File(t, ".env", "N=1"))
	stoketest.Must(t, stoke.Client.Functions(stoke.Namespace).Delete(t.Context(), "f", client.DeleteOptions{}))
	for _, command := range []string{"route", "timer", "mqtrigger", "secret", "pkg"} {
		stoke.AwaitOutput(`"items": []`, command, "list", "-o", "json")
	}
}

func TestAProgramCanSubmitARelease(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.AnsweringWithN("f")), "--env-file", stoketest.File(t, ".env", "N=1"))
	secret := &v1.Secret{StringData: map[string]string{"N": "2"}}
	secret.Name = "f-env"
	spec := v1.ReleaseSpec{Subject: "function.f", Changes: []v1.Change{client.NewChange(v1.ActionUpdate, secret, "data[N]")}}
	submitted, err := stoke.Client.Submit(t.Context(), stoke.Namespace, spec)
	stoketest.Must(t, err)
	ended, err := stoke.Client.AwaitRelease(t.Context(), submitted)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the phase", ended.Status.Phase, v1.ReleaseSucceeded)
	expectOnlyBody(t, stoke, "/f", "f2")
}

func TestANamespacesTokenSeesNoDetailsOfAReleaseThatSpansNamespaces(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Apply("{kind: ConfigMap, metadata: {name: own}}\n---\n{kind: ConfigMap, metadata: {name: foreign, namespace: " + stoke.NewNamespace("other") + "}}")
	stoketest.Contains(t, stoke.Run("releases"), "foreign")
	_, limited := stoke.NewToken("-n", stoke.Namespace)
	listed := stoke.Run("releases", "-o", "json", "--token", limited)
	if strings.Contains(listed, "foreign") || !strings.Contains(listed, v1.ReleaseSucceeded) {
		t.Errorf("the token sees %s", listed)
	}
}

func TestRenamingFunctionsKeepsTheirProtectionAndTheirWaitingMessages(t *testing.T) {
	stoke := harness.StartNode(t)
	const functions = "%s: {path: api.js, url: /api}, %s: {path: worker.js, topic: orders, concurrency: 1, requestsperpod: 1}"
	dir := stoketest.Dir(t, map[string]string{
		"stoke.yaml": projectFile(stoke, fmt.Sprintf(functions, "api", "worker")), "api.js": harness.Answering("api"), "worker.js": harness.Receiver,
	})
	stoke.Run("deploy", dir, "--stage=test")
	stoke.Run("route", "update", "api", "--require-token")
	gate := stoke.NewGate(t)
	stoke.Run("topic", "publish", "orders", "--data", fmt.Sprintf(`{"gate": %q}`, gate.URL))
	gate.Await(1)
	stoke.Run("topic", "publish", "orders", "--data", `"was waiting"`)

	harness.WriteFile(t, dir, "stoke.yaml", projectFile(stoke, fmt.Sprintf(functions, "front", "shipper")))
	stoke.Run("deploy", dir, "--stage=test")
	gate.Open()
	stoke.Get("/api").Expect(t, http.StatusUnauthorized, "")
	stoke.AwaitOutput("was waiting", "fn", "log", "shipper")
	_, stderr, _ := stoke.Try("deploy", dir, "--stage=test")
	stoketest.Contains(t, stderr, "Everything up to date")
}
