package releases

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// expectValues checks the variables and files of the [harness.ValueReader] function at path, and returns its instance's name.
// An empty value in want means that the function must not have that value. The function must have no file that want does not list.
func expectValues(t *testing.T, stoke *stoketest.Platform, path string, want map[string]string) (instance string) {
	t.Helper()
	var got map[string]string
	stoketest.Must(t, json.Unmarshal([]byte(stoke.Get(path).Expect(t, http.StatusOK, "").Body), &got))
	for name, value := range want {
		if got[name] != value {
			t.Errorf("%s is %q, want %q", name, got[name], value)
		}
	}
	for name := range got {
		if _, wanted := want[name]; strings.Contains(name, "/") && !wanted {
			t.Errorf("it has the file %s", name)
		}
	}
	return got["HOSTNAME"]
}

func TestAFunctionGetsTheValuesThatItNames(t *testing.T) {
	stoke := harness.StartWithPool(t)
	files := stoketest.Dir(t, map[string]string{"key.bin": "\x00\xff\r\n", "db.env": "\ufeffexport USER_NAME = shop # who\r\nPASSWORD='p$ss #1'\r\n", "conf/a.ini": "[a]"})
	stoke.Run("secret", "create", "db", "--from-env-file", filepath.Join(files, "db.env"), "--from-literal=URL=a=b,c")
	stoke.Run("secret", "create", "keys", "--from-file", "tls.key="+filepath.Join(files, "key.bin"))
	stoke.Run("configmap", "create", "conf", "--from-file", filepath.Join(files, "conf"), "--from-file", filepath.Join(files, "key.bin"))
	stoke.Run("secret", "create", "unnamed", "--from-literal=OTHER=1")
	stoke.Run("secret", "create", "db", "-n", stoke.NewNamespace("other"), "--from-literal=FOREIGN=1")

	stoke.Create("plain.js", harness.ValueReader)
	stoke.Create("f.js", harness.ValueReader, "--secret=keys", "--configmap=conf", "--env-from=secret/db", "-e", "USER_NAME=own")
	stoke.AwaitWarm("node", 3)
	pooled := stoke.InstanceNames("")
	instance := expectValues(t, stoke, "/f", map[string]string{
		"USER_NAME": "own", "PASSWORD": "p$ss #1", "URL": "a=b,c", "OTHER": "", "FOREIGN": "",
		"secrets/" + stoke.Namespace + "/keys/tls.key": "\x00\u00ff\r\n", "configs/" + stoke.Namespace + "/conf/a.ini": "[a]", "configs/" + stoke.Namespace + "/conf/key.bin": "\x00\u00ff\r\n",
	})
	if !slices.Contains(pooled, instance) {
		t.Errorf("%s answered, which is not one of the pool's", instance)
	}
	expectValues(t, stoke, "/plain", map[string]string{"PASSWORD": ""})

	t.Run("from Kubernetes YAML", func(t *testing.T) {
		stoke.Run("pkg", "create", "reader", "--code", stoketest.File(t, "f.js", harness.ValueReader))
		stoke.Apply(harness.RouteYAML("y", "y", harness.HostField(stoke)+"prefix: /y") + `---
{kind: Function, metadata: {name: "y"}, spec: {environment: {name: node}, package: {packageref: {name: reader}},
  secrets: [{name: api, mountPath: /deep/er}],
  envFrom: [{configMapRef: {name: mode}, prefix: M_}, {secretRef: {name: absent, optional: true}}],
  env: [{name: KEY, valueFrom: {secretKeyRef: {name: api, key: a}}}, {name: NONE, valueFrom: {configMapKeyRef: {name: mode, key: x, optional: true}}}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: api}, data: {a: b25l}, stringData: {b: 007}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: mode}, data: {DEBUG: no}}`)
		expectValues(t, stoke, "/y", map[string]string{"KEY": "one", "M_DEBUG": "no", "NONE": "", "secrets/deep/er/a": "one", "secrets/deep/er/b": "007"})
	})

	t.Run("from a .env file", func(t *testing.T) {
		code := stoketest.File(t, "dot.js", harness.ValueReader)
		for _, value := range []string{"first", "second"} {
			stoke.Run("deploy", code, "--url=/dot", "--env-file", stoketest.File(t, ".env", "MOOD="+value))
			expectValues(t, stoke, "/dot", map[string]string{"MOOD": value})
		}
		if stored := stoke.Run("fn", "getmeta", "dot", "-o", "yaml"); strings.Contains(stored, "second") || !strings.Contains(stored, "version: dot-v1") {
			t.Errorf("the function is:\n%s", stored)
		}
		stoketest.Contains(t, stoke.Fail("deploy", code, "--env-file", stoketest.File(t, ".env", "A=1\n\nB\n")), ".env:3: want NAME=VALUE")
		stoke.Run("fn", "delete", "dot")
		stoketest.Contains(t, stoke.Fail("secret", "get", "dot-env"), "does not exist")
	})
}

func TestAChangedValueReloadsItsFunctionsWithNoFailedRequest(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	file := "configs/" + stoke.Namespace + "/conf/n"
	stoke.Run("secret", "create", "db", "--from-literal=PASSWORD=0", "--from-literal=KEPT=yes")
	stoke.Run("configmap", "create", "conf", "--from-literal=n=0")
	stoke.Create("f.js", harness.ValueReader, "--env-from=secret/db", "--configmap=conf")
	stoke.Create("bystander.js", harness.Probe)
	bystander := harness.InstanceOf(t, stoke.Get("/bystander"))
	stop := stoke.SteadyLoad(t, "/f")
	for i := 1; i <= 3; i++ {
		stoke.Run("secret", "update", "db", fmt.Sprint("--from-literal=PASSWORD=", i))
		expectValues(t, stoke, "/f", map[string]string{"PASSWORD": fmt.Sprint(i), "KEPT": "yes", file: fmt.Sprint(i - 1)})
		stoke.Apply(fmt.Sprintf("{kind: ConfigMap, metadata: {name: conf}, data: {n: %d}}", i))
		expectValues(t, stoke, "/f", map[string]string{file: fmt.Sprint(i)})
	}

	// Many people change a secret by deleting it and creating it again.
	stoketest.Contains(t, stoke.Fail("secret", "delete", "db"), "used by function f")
	stoke.Run("secret", "delete", "db", "--force")
	stoke.AwaitOutput("secret db does not exist", "fn", "describe", "f")
	stoke.Run("secret", "create", "db", "--from-literal=PASSWORD=again")
	expectValues(t, stoke, "/f", map[string]string{"PASSWORD": "again", "KEPT": "", file: "3"})
	stop()

	if harness.InstanceOf(t, stoke.Get("/bystander")) != bystander {
		t.Error("a function that uses neither value was reloaded")
	}
	if versions := stoke.Run("fn", "versions", "f"); strings.Contains(versions, "f-v2") {
		t.Errorf("a version was made:\n%s", versions)
	}
}

func TestAMissingValueIsNamedAndNoValueIsShown(t *testing.T) {
	stoke := harness.StartNode(t)
	_, warning, _ := stoke.Try("fn", "create", "f", "--code", stoketest.File(t, "f.js", harness.ValueReader), "--url=/f", "--env-from=secret/db")
	stoketest.Contains(t, warning, "secret db does not exist")
	stoke.Get("/f").Expect(t, http.StatusServiceUnavailable, "lacks a secret")
	_, warning, _ = stoke.Try("secret", "create", "db", "--from-file=PASSWORD="+stoketest.File(t, "p", "hunter2\xff"))
	stoketest.Contains(t, warning, "key PASSWORD of secret db is not text")
	stoke.Run("secret", "update", "db", "--from-literal=PASSWORD=hunter2")
	stoke.Get("/f").Expect(t, http.StatusOK, "hunter2")

	listed := stoke.Run("secret", "list", "-o", "yaml")
	shown := []string{
		warning, listed, stoke.Run("secret", "list"), stoke.Run("secret", "get", "db"), stoke.Run("fn", "describe", "f"), stoke.Run("fn", "versions", "f", "-o", "yaml"), stoke.Run("fn", "log", "f"),
		stoke.Fail("secret", "create", "bad", "--from-literal=hunter2"),
		stoke.Fail("secret", "create", "bad", "--from-env-file", stoketest.File(t, ".env", `PASSWORD="hunter2`)),
		stoke.Fail("apply", "-f", stoketest.File(t, "s.yaml", "{kind: Secret, metadata: {name: bad}, data: {a: hunter2!}}")),
		stoke.Fail("apply", "-f", stoketest.File(t, "s.yaml", listed)),
	}
	for event, err := range stoke.Client.Secrets(stoke.Namespace).Watch(t.Context(), client.ListOptions{}) {
		stoketest.Must(t, err)
		shown = append(shown, fmt.Sprintf("%s", event.Object.Data))
		break
	}
	for _, text := range shown {
		if strings.Contains(text, "hunter2") || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("hunter"))) {
			t.Errorf("a value is in:\n%s", text)
		}
	}
	stoketest.Contains(t, strings.Join(shown, "\n"), "PASSWORD", "s.yaml:1: data.a: must be in base64", "came from a list")
	if got := stoke.Run("secret", "get", "db", "--key=PASSWORD"); got != "hunter2" {
		t.Errorf("its owner got %q", got)
	}
}
