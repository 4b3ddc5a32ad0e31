//go:build cluster

package kubernetes

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func literalDeployment(code string) string {
	return "deployment: {type: literal, literal: " + base64.StdEncoding.EncodeToString([]byte(code)) + "}"
}

func TestKubectlAloneDeploysInAnyOrder(t *testing.T) {
	cluster := harness.StartCluster(t)
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 3 {
		name := fmt.Sprint("app", round)
		documents := []string{
			harness.RouteYAML(name, name, harness.HostField(cluster.Platform)+"relativeurl: /"+name+", methods: [GET]"),
			harness.Manifest("Function", name, fmt.Sprintf(`environment: {name: %s, namespace: ""}, package: {packageref: {name: %[1]s}}, resources: {}`, name)),
			harness.Manifest("Package", name, fmt.Sprintf("environment: {name: %s}, source: {checksum: {}}, %s", name, literalDeployment(harness.Answering(name)))),
			harness.Manifest("Environment", name, "version: 3, poolsize: 1, runtime: {image: node-env}, builder: {}"),
		}
		if round > 0 {
			random.Shuffle(len(documents), reflect.Swapper(documents))
		}
		for _, document := range documents {
			cluster.KubectlApply(document)
		}
		cluster.Kubectl("wait", "--for=condition=Ready", "--timeout=90s", "httptrigger/"+name, "function/"+name, "package/"+name, "environment/"+name)
		for range 10 { // use new connections, so that every router gets some of the requests
			cluster.Get("/"+name, "Connection: close").Expect(t, http.StatusOK, name)
		}
	}
	stoketest.Contains(t, strings.Join(strings.Fields(cluster.Kubectl("get", "functions")), " "), "NAME ENVIRONMENT VERSION READY REASON AGE app0 app0 app0-v1 True Ready")

	t.Run("the cluster fills in defaults", func(t *testing.T) {
		stoketest.Contains(t, cluster.Kubectl("get", "function/app0", "-o", "jsonpath={.spec}"), `"concurrency":500`, `"functionTimeout":60`, `"requestsPerPod":1`)
	})

	t.Run("a change of code is a new version", func(t *testing.T) {
		cluster.KubectlApply(harness.Manifest("Package", "app0", "environment: {name: app0}, "+literalDeployment(harness.Answering("changed"))))
		cluster.Kubectl("wait", "function/app0", "--for=jsonpath={.status.version}=app0-v2", "--timeout=90s")
		cluster.Kubectl("wait", "function/app0", "--for=condition=Ready", "--timeout=90s")
		cluster.Get("/app0").Expect(t, http.StatusOK, "changed")
	})

	t.Run("deleting also deletes versions and pods", func(t *testing.T) {
		cluster.Kubectl("delete", "function/app1", "environment/app1")
		stoketest.Eventually(t, "the versions and pods have gone", func() bool {
			return len(cluster.Pods("environmentName=app1")) == 0 && !strings.Contains(cluster.Kubectl("get", "functionversions"), "app1")
		})
		cluster.Get("/app1").Expect(t, http.StatusNotFound, "")
	})
}

func TestAnInvalidObjectReportsWhyAndAffectsNoOtherObject(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.Create("good.js", harness.Answering("good"))
	stop := cluster.SteadyLoad(t, "/good")
	const code = "environment: {name: node}, package: {packageref: {name: p}}, "
	for _, bad := range []struct{ kind, name, spec, why string }{
		{"HTTPTrigger", "unclosed", harness.HostField(cluster.Platform) + `relativeurl: "/{id", functionref: {name: good}`, "has a { that is not closed"},
		{"Function", "scale", code + "InvokeStrategy: {ExecutionStrategy: {MinScale: 3, MaxScale: 2}}", "must not exceed MaxScale"},
		{"Function", "misshapen", code + "podspec: {containers: many}", "spec.podspec.containers"},
		{"Function", "foreign", "environment: {name: node, namespace: kube-system}, package: {packageref: {name: p}}", "spec.environment.namespace"},
		{"Environment", "imageless", "runtime: {}", "spec.runtime.image"},
		{"Package", "garbled", "environment: {name: node}, deployment: {type: url, url: 'ftp://x'}", "spec.deployment.url"},
	} {
		t.Run(bad.name, func(t *testing.T) {
			cluster.KubectlApply(harness.Manifest(bad.kind, bad.name, bad.spec))
			cluster.AwaitKubectl("False Invalid", readyConditionArgs(bad.kind+"/"+bad.name)...)
			stoketest.Contains(t, cluster.Kubectl(readyConditionArgs(bad.kind+"/"+bad.name)...), bad.why)
		})
	}
	if output, ok := cluster.TryKubectl(harness.Manifest("Function", "typed", code+"concurrency: many"), "apply", "--filename=-"); ok || !strings.Contains(output, "spec.concurrency") {
		t.Errorf("the schema let a wrong type in: %s", output)
	}
	report, _, healthy := cluster.Try("check")
	if healthy || !regexp.MustCompile("route unclosed in "+cluster.Namespace+" +FAILED").MatchString(report) {
		t.Errorf("stoke check does not fail for the route:\n%s", report)
	}
	cluster.Run("fn", "update", "good", "--code", stoketest.File(t, "good.js", harness.Answering("still good")))
	stop()
}

func TestUnknownFieldsAreKeptAndReported(t *testing.T) {
	cluster := stoketest.ShareCluster(t)
	cluster.KubectlApply(harness.Manifest("Environment", "node", "runtime: {image: node-env}, PoolSize: 1") +
		harness.Manifest("Package", "p", "environment: {name: node}, "+literalDeployment(harness.Answering("ok"))) +
		harness.Manifest("Function", "f", "environment: {name: node}, package: {packageref: {name: p}, later: 1}, future: {size: 3}"))
	cluster.AwaitKubectl("spec.future is not a field that Stoke knows", "get", "events", "--field-selector=reason=IgnoredFields")
	cluster.Run("fn", "update", "f", "--fntimeout=5")
	stoketest.Contains(t, cluster.Kubectl("get", "function/f", "-o", "jsonpath={.spec}"), `"future":{"size":3}`, `"later":1`, `"functionTimeout":5`)
	stoketest.Contains(t, cluster.Run("env", "get", "node", "-o", "yaml"), "poolsize: 1")
}

func TestFunctionsReadUsersSecretsButNotSystemSecrets(t *testing.T) {
	cluster := harness.StartCluster(t)
	secret := func(value string) {
		cluster.KubectlApply("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {PASSWORD: " + value + "}}")
	}
	secret("hunter2")
	cluster.Create("f.js", harness.ValueReader, "--env-from=secret/db")
	stop := cluster.SteadyLoad(t, "/f")
	secret("hunter3")
	stoketest.Eventually(t, "the function has the new value", func() bool { return strings.Contains(cluster.Get("/f").Body, "hunter3") })
	stop()
	if shown := cluster.Run("secret", "list", "-o", "yaml") + cluster.Run("secret", "get", "db"); strings.Contains(shown, "hunter") {
		t.Errorf("a value is shown:\n%s", shown)
	}

	cluster.KubectlApply("{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: account, annotations: {kubernetes.io/service-account.name: default}}}")
	stoketest.Contains(t, cluster.Fail("fn", "update", "f", "--secret=account"), "needs secret account, which does not exist")
	stoketest.Contains(t, cluster.Fail("secret", "get", "stoke-keys", "-n", cluster.Installation), "does not exist")
	if list := cluster.Run("secret", "list", "-A"); strings.Contains(list, "stoke-keys") || strings.Contains(list, "sh.helm") {
		t.Errorf("the list is:\n%s", list)
	}
}

func TestTheCommandLineNeedsOnlyAKubeContext(t *testing.T) {
	cluster := harness.StartCluster(t)
	context := cluster.Kubectl("config", "current-context")
	runWithContext := func(args ...string) string {
		t.Helper()
		cmd := cluster.Command(append(args, "--kube-context", context, "-n", cluster.Namespace)...)
		cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "STOKE_") })
		cmd.Stderr = t.Output()
		out, err := cmd.Output()
		stoketest.Must(t, err)
		return string(out)
	}
	large := harness.Answering("reached") + "//" + strings.Repeat("x", 3<<20)
	stoketest.Contains(t, runWithContext("deploy", stoketest.File(t, "f.js", large)), "/"+cluster.Namespace+"/f")
	stoketest.Contains(t, runWithContext("fn", "test", "f"), "reached")
	stoketest.Contains(t, runWithContext("fn", "pods", "f"), "f-v1")
	stoketest.Contains(t, runWithContext("check", "--pre"), "kubernetes", "not installed")
	stoketest.Contains(t, cluster.Fail("fn", "list", "--kube-context", "absent"), "absent")
}

func TestEachRoleHasOnlyTheRightsThatItNeeds(t *testing.T) {
	cluster := harness.StartCluster(t)
	for role, rights := range map[string]map[string]bool{
		"router":    {"watch functions.fission.io": true, "get secrets": false, "list secrets": false, "create pods": false, "update functions.fission.io": false, "list packages.fission.io": false},
		"collector": {"watch pods": true, "get secrets": false, "create pods": false, "list functions.fission.io": false},
		"control":   {"create pods": true, "create pods/exec": false, "patch networkpolicies/other": false, "create clusterrolebindings": false, "patch customresourcedefinitions": false},
		"install":   {"patch customresourcedefinitions/functions.fission.io": false},
	} {
		for right, want := range rights {
			account := "system:serviceaccount:" + cluster.Installation + ":stoke-" + role
			action := strings.Fields(strings.Replace(right, "pods/", "pods --subresource=", 1))
			args := append([]string{"auth", "can-i", "--as=" + account}, action...)
			if _, got := cluster.TryKubectl("", args...); got != want {
				t.Errorf("that %s may %s is %v", role, right, got)
			}
		}
	}
}

func TestKubectlCanSubmitAReleaseAndDeleteWhatADeployMade(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.Deploy("f", stoketest.File(t, "f.js", harness.AnsweringWithN("f")), "--env-file", stoketest.File(t, ".env", "N=1"))
	cluster.KubectlApply(harness.Manifest("Release", "by-hand", `subject: function.f,
  changes: [{action: update, fields: ["data[N]"], object: {kind: Secret, metadata: {name: f-env}, stringData: {"N": "2"}}}]`))
	cluster.Kubectl("wait", "--for=condition=Ready", "--timeout=90s", "releases.fission.io/by-hand")
	cluster.Get("/f").Expect(t, http.StatusOK, "f2")

	cluster.Kubectl("delete", "function/f")
	cluster.Kubectl("wait", "--for=delete", "--timeout=90s", "httptrigger/f", "secret/f-env")
	cluster.AwaitOutput(`"items": []`, "pkg", "list", "-o", "json")
}
