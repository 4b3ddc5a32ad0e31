package test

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
)

// reader is a Node function that answers with its variables in capitals, and its files.
const reader = `
const fs = require('fs');
const read = (dir, prefix) => fs.readdirSync(dir, { withFileTypes: true }).flatMap((entry) => entry.isDirectory()
	? read(dir + '/' + entry.name, prefix + '/' + entry.name) : [[prefix + '/' + entry.name, fs.readFileSync(dir + '/' + entry.name, 'latin1')]]);
const atLoad = { ...process.env, ...Object.fromEntries([...read(process.env.STOKE_SECRETS, 'secrets'), ...read(process.env.STOKE_CONFIGS, 'configs')]) };
module.exports = async () => atLoad;`

// wantValues checks what the reader at a path has, of which "" is nothing, and that it has no other file.
func wantValues(t *testing.T, s *stoketest.Platform, path string, want map[string]string) (instance string) {
	t.Helper()
	var got map[string]string
	stoketest.Must(t, json.Unmarshal([]byte(s.Get(path).Expect(t, http.StatusOK, "").Body), &got))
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
	s := startWithPool(t)
	files := stoketest.Dir(t, map[string]string{"key.bin": "\x00\xff\r\n", "db.env": "\ufeffexport USER_NAME = shop # who\r\nPASSWORD='p$ss #1'\r\n", "conf/a.ini": "[a]"})
	s.Run("secret", "create", "db", "--from-env-file", filepath.Join(files, "db.env"), "--from-literal=URL=a=b,c")
	s.Run("secret", "create", "keys", "--from-file", "tls.key="+filepath.Join(files, "key.bin"))
	s.Run("configmap", "create", "conf", "--from-file", filepath.Join(files, "conf"), "--from-file", filepath.Join(files, "key.bin"))
	s.Run("secret", "create", "unnamed", "--from-literal=OTHER=1")
	s.Run("secret", "create", "db", "-n", s.NewNamespace("other"), "--from-literal=FOREIGN=1")

	s.Create("plain.js", reader)
	s.Create("f.js", reader, "--secret=keys", "--configmap=conf", "--env-from=secret/db", "-e", "USER_NAME=own")
	s.AwaitWarm("node", 3)
	pooled := s.Names("")
	instance := wantValues(t, s, "/f", map[string]string{
		"USER_NAME": "own", "PASSWORD": "p$ss #1", "URL": "a=b,c", "OTHER": "", "FOREIGN": "",
		"secrets/" + s.Namespace + "/keys/tls.key": "\x00\u00ff\r\n", "configs/" + s.Namespace + "/conf/a.ini": "[a]", "configs/" + s.Namespace + "/conf/key.bin": "\x00\u00ff\r\n",
	})
	if !slices.Contains(pooled, instance) {
		t.Errorf("%s answered, which is not one of the pool's", instance)
	}
	wantValues(t, s, "/plain", map[string]string{"PASSWORD": ""})

	t.Run("as Kubernetes YAML says", func(t *testing.T) {
		s.Run("pkg", "create", "reader", "--code", stoketest.File(t, "f.js", reader))
		s.Apply(routeYAML("y", "y", hostField(s)+"prefix: /y") + `---
{kind: Function, metadata: {name: "y"}, spec: {environment: {name: node}, package: {packageref: {name: reader}},
  secrets: [{name: api, mountPath: /deep/er}],
  envFrom: [{configMapRef: {name: mode}, prefix: M_}, {secretRef: {name: absent, optional: true}}],
  env: [{name: KEY, valueFrom: {secretKeyRef: {name: api, key: a}}}, {name: NONE, valueFrom: {configMapKeyRef: {name: mode, key: x, optional: true}}}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: api}, data: {a: b25l}, stringData: {b: 007}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: mode}, data: {DEBUG: no}}`)
		wantValues(t, s, "/y", map[string]string{"KEY": "one", "M_DEBUG": "no", "NONE": "", "secrets/deep/er/a": "one", "secrets/deep/er/b": "007"})
	})

	t.Run("or a .env file", func(t *testing.T) {
		code := stoketest.File(t, "dot.js", reader)
		for _, value := range []string{"first", "second"} {
			s.Run("deploy", code, "--url=/dot", "--env-file", stoketest.File(t, ".env", "MOOD="+value))
			wantValues(t, s, "/dot", map[string]string{"MOOD": value})
		}
		if stored := s.Run("fn", "getmeta", "dot", "-o", "yaml"); strings.Contains(stored, "second") || !strings.Contains(stored, "version: dot-v1") {
			t.Errorf("the function is:\n%s", stored)
		}
		stoketest.Contains(t, s.Fail("deploy", code, "--env-file", stoketest.File(t, ".env", "A=1\n\nB\n")), ".env:3: want NAME=VALUE")
		s.Run("fn", "delete", "dot")
		stoketest.Contains(t, s.Fail("secret", "get", "dot-env"), "does not exist")
	})
}

func TestAChangedValueRollsItsUsersWithNoFailedRequest(t *testing.T) {
	s := startNode(t)
	file := "configs/" + s.Namespace + "/conf/n"
	s.Run("secret", "create", "db", "--from-literal=PASSWORD=0", "--from-literal=KEPT=yes")
	s.Run("configmap", "create", "conf", "--from-literal=n=0")
	s.Create("f.js", reader, "--env-from=secret/db", "--configmap=conf")
	s.Create("bystander.js", probe)
	bystander, stop := instanceOf(t, s.Get("/bystander")), s.SteadyLoad(t, "/f")
	for i := 1; i <= 3; i++ {
		s.Run("secret", "update", "db", fmt.Sprint("--from-literal=PASSWORD=", i))
		wantValues(t, s, "/f", map[string]string{"PASSWORD": fmt.Sprint(i), "KEPT": "yes", file: fmt.Sprint(i - 1)})
		s.Apply(fmt.Sprintf("{kind: ConfigMap, metadata: {name: conf}, data: {n: %d}}", i))
		wantValues(t, s, "/f", map[string]string{file: fmt.Sprint(i)})
	}

	// Deleting and making again is how many people change one.
	stoketest.Contains(t, s.Fail("secret", "delete", "db"), "used by function f")
	s.Run("secret", "delete", "db", "--force")
	s.AwaitOutput("secret db does not exist", "fn", "describe", "f")
	s.Run("secret", "create", "db", "--from-literal=PASSWORD=again")
	wantValues(t, s, "/f", map[string]string{"PASSWORD": "again", "KEPT": "", file: "3"})
	stop()

	if instanceOf(t, s.Get("/bystander")) != bystander {
		t.Error("a function that uses neither was rolled")
	}
	if versions := s.Run("fn", "versions", "f"); strings.Contains(versions, "f-v2") {
		t.Errorf("a version was made:\n%s", versions)
	}
}

func TestAMissingValueIsNamedAndNoValueIsShown(t *testing.T) {
	s := startNode(t)
	_, warning, _ := s.Try("fn", "create", "f", "--code", stoketest.File(t, "f.js", reader), "--url=/f", "--env-from=secret/db")
	stoketest.Contains(t, warning, "secret db does not exist")
	s.Get("/f").Expect(t, http.StatusServiceUnavailable, "lacks a secret")
	_, warning, _ = s.Try("secret", "create", "db", "--from-file=PASSWORD="+stoketest.File(t, "p", "hunter2\xff"))
	stoketest.Contains(t, warning, "key PASSWORD of secret db is not text")
	s.Run("secret", "update", "db", "--from-literal=PASSWORD=hunter2")
	s.Get("/f").Expect(t, http.StatusOK, "hunter2")

	listed := s.Run("secret", "list", "-o", "yaml")
	shown := []string{
		warning, listed, s.Run("secret", "list"), s.Run("secret", "get", "db"), s.Run("fn", "describe", "f"), s.Run("fn", "versions", "f", "-o", "yaml"), s.Run("fn", "log", "f"),
		s.Fail("secret", "create", "bad", "--from-literal=hunter2"),
		s.Fail("secret", "create", "bad", "--from-env-file", stoketest.File(t, ".env", `PASSWORD="hunter2`)),
		s.Fail("apply", "-f", stoketest.File(t, "s.yaml", "{kind: Secret, metadata: {name: bad}, data: {a: hunter2!}}")),
		s.Fail("apply", "-f", stoketest.File(t, "s.yaml", listed)),
	}
	for event, err := range s.Client.Secrets(s.Namespace).Watch(t.Context(), client.ListOptions{}) {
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
	if got := s.Run("secret", "get", "db", "--key=PASSWORD"); got != "hunter2" {
		t.Errorf("its owner got %q", got)
	}
}
