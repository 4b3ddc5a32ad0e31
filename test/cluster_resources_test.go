//go:build cluster

package test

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
)

func literal(code string) string {
	return "deployment: {type: literal, literal: " + base64.StdEncoding.EncodeToString([]byte(code)) + "}"
}

func TestKubectlAloneDeploysInAnyOrder(t *testing.T) {
	c := startCluster(t)
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 3 {
		name := fmt.Sprint("app", round)
		documents := []string{
			routeYAML(name, name, hostField(c.Platform)+"relativeurl: /"+name+", methods: [GET]"),
			manifest("Function", name, fmt.Sprintf(`environment: {name: %s, namespace: ""}, package: {packageref: {name: %[1]s}}, resources: {}`, name)),
			manifest("Package", name, fmt.Sprintf("environment: {name: %s}, source: {checksum: {}}, %s", name, literal(answering(name)))),
			manifest("Environment", name, "version: 3, poolsize: 1, runtime: {image: node-env}, builder: {}"),
		}
		if round > 0 {
			random.Shuffle(len(documents), reflect.Swapper(documents))
		}
		for _, document := range documents {
			c.KubectlApply(document)
		}
		c.Kubectl("wait", "--for=condition=Ready", "--timeout=90s", "httptrigger/"+name, "function/"+name, "package/"+name, "environment/"+name)
		for range 10 { // on new connections, so that every router is asked
			c.Get("/"+name, "Connection: close").Expect(t, http.StatusOK, name)
		}
	}
	stoketest.Contains(t, strings.Join(strings.Fields(c.Kubectl("get", "functions")), " "), "NAME ENVIRONMENT VERSION READY REASON AGE app0 app0 app0-v1 True Ready")

	t.Run("the cluster fills in defaults", func(t *testing.T) {
		stoketest.Contains(t, c.Kubectl("get", "function/app0", "-o", "jsonpath={.spec}"), `"concurrency":500`, `"functionTimeout":60`, `"requestsPerPod":1`)
	})

	t.Run("a change of code is a new version", func(t *testing.T) {
		c.KubectlApply(manifest("Package", "app0", "environment: {name: app0}, "+literal(answering("changed"))))
		c.Kubectl("wait", "function/app0", "--for=jsonpath={.status.version}=app0-v2", "--timeout=90s")
		c.Kubectl("wait", "function/app0", "--for=condition=Ready", "--timeout=90s")
		c.Get("/app0").Expect(t, http.StatusOK, "changed")
	})

	t.Run("deleting takes versions and pods along", func(t *testing.T) {
		c.Kubectl("delete", "function/app1", "environment/app1")
		stoketest.Eventually(t, "they have gone", func() bool {
			return len(c.Pods("environmentName=app1")) == 0 && !strings.Contains(c.Kubectl("get", "functionversions"), "app1")
		})
		c.Get("/app1").Expect(t, http.StatusNotFound, "")
	})
}

func TestAnInvalidObjectSaysWhyAndBreaksNoOther(t *testing.T) {
	c := startCluster(t)
	c.Create("good.js", answering("good"))
	stop := c.SteadyLoad(t, "/good")
	const code = "environment: {name: node}, package: {packageref: {name: p}}, "
	for _, bad := range []struct{ kind, name, spec, why string }{
		{"HTTPTrigger", "unclosed", hostField(c.Platform) + `relativeurl: "/{id", functionref: {name: good}`, "has a { that is not closed"},
		{"Function", "scale", code + "InvokeStrategy: {ExecutionStrategy: {MinScale: 3, MaxScale: 2}}", "must not exceed MaxScale"},
		{"Function", "misshapen", code + "podspec: {containers: many}", "spec.podspec.containers"},
		{"Function", "foreign", "environment: {name: node, namespace: kube-system}, package: {packageref: {name: p}}", "spec.environment.namespace"},
		{"Environment", "imageless", "runtime: {}", "spec.runtime.image"},
		{"Package", "garbled", "environment: {name: node}, deployment: {type: url, url: 'ftp://x'}", "spec.deployment.url"},
	} {
		t.Run(bad.name, func(t *testing.T) {
			c.KubectlApply(manifest(bad.kind, bad.name, bad.spec))
			c.AwaitKubectl("False Invalid", readiness(bad.kind+"/"+bad.name)...)
			stoketest.Contains(t, c.Kubectl(readiness(bad.kind+"/"+bad.name)...), bad.why)
		})
	}
	if output, ok := c.TryKubectl(manifest("Function", "typed", code+"concurrency: many"), "apply", "--filename=-"); ok || !strings.Contains(output, "spec.concurrency") {
		t.Errorf("the schema let a wrong type in: %s", output)
	}
	report, _, healthy := c.Try("check")
	if healthy || !regexp.MustCompile("route unclosed in "+c.Namespace+" +FAILED").MatchString(report) {
		t.Errorf("stoke check does not fail for the route:\n%s", report)
	}
	c.Run("fn", "update", "good", "--code", stoketest.File(t, "good.js", answering("still good")))
	stop()
}

func TestFieldsThatStokeDoesNotKnowAreKeptAndNamed(t *testing.T) {
	c := stoketest.ShareCluster(t)
	c.KubectlApply(manifest("Environment", "node", "runtime: {image: node-env}, PoolSize: 1") +
		manifest("Package", "p", "environment: {name: node}, "+literal(answering("ok"))) +
		manifest("Function", "f", "environment: {name: node}, package: {packageref: {name: p}, later: 1}, future: {size: 3}"))
	c.AwaitKubectl("spec.future is not a field that Stoke knows", "get", "events", "--field-selector=reason=IgnoredFields")
	c.Run("fn", "update", "f", "--fntimeout=5")
	stoketest.Contains(t, c.Kubectl("get", "function/f", "-o", "jsonpath={.spec}"), `"future":{"size":3}`, `"later":1`, `"functionTimeout":5`)
	stoketest.Contains(t, c.Run("env", "get", "node", "-o", "yaml"), "poolsize: 1")
}

func TestFunctionsReadWhatKubectlWritesButNotWhatIsTheClusters(t *testing.T) {
	c := startCluster(t)
	secret := func(value string) {
		c.KubectlApply("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {PASSWORD: " + value + "}}")
	}
	secret("hunter2")
	c.Create("f.js", reader, "--env-from=secret/db")
	stop := c.SteadyLoad(t, "/f")
	secret("hunter3")
	stoketest.Eventually(t, "the function has the new value", func() bool { return strings.Contains(c.Get("/f").Body, "hunter3") })
	stop()
	if shown := c.Run("secret", "list", "-o", "yaml") + c.Run("secret", "get", "db"); strings.Contains(shown, "hunter") {
		t.Errorf("a value is shown:\n%s", shown)
	}

	c.KubectlApply("{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: account, annotations: {kubernetes.io/service-account.name: default}}}")
	stoketest.Contains(t, c.Fail("fn", "update", "f", "--secret=account"), "secret account does not exist")
	stoketest.Contains(t, c.Fail("secret", "get", "stoke-keys", "-n", c.Installation), "does not exist")
	if list := c.Run("secret", "list", "-A"); strings.Contains(list, "stoke-keys") || strings.Contains(list, "sh.helm") {
		t.Errorf("the list is:\n%s", list)
	}
}

func TestTheCommandLineNeedsOnlyAKubeContext(t *testing.T) {
	c := startCluster(t)
	context := c.Kubectl("config", "current-context")
	stoke := func(args ...string) string {
		t.Helper()
		cmd := c.Command(append(args, "--kube-context", context, "-n", c.Namespace)...)
		cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "STOKE_") })
		cmd.Stderr = t.Output()
		out, err := cmd.Output()
		stoketest.Must(t, err)
		return string(out)
	}
	large := answering("reached") + "//" + strings.Repeat("x", 3<<20)
	stoketest.Contains(t, stoke("deploy", stoketest.File(t, "f.js", large)), "/"+c.Namespace+"/f")
	stoketest.Contains(t, stoke("fn", "test", "f"), "reached")
	stoketest.Contains(t, stoke("fn", "pods", "f"), "f-v1")
	stoketest.Contains(t, stoke("check", "--pre"), "kubernetes", "not installed")
	stoketest.Contains(t, c.Fail("fn", "list", "--kube-context", "absent"), "absent")
}

func TestEachRoleHasOnlyTheRightsThatItNeeds(t *testing.T) {
	c := startCluster(t)
	for role, rights := range map[string]map[string]bool{
		"router":    {"watch functions.fission.io": true, "get secrets": false, "list secrets": false, "create pods": false, "update functions.fission.io": false, "list packages.fission.io": false},
		"collector": {"watch pods": true, "get secrets": false, "create pods": false, "list functions.fission.io": false},
		"control":   {"create pods": true, "create pods/exec": false, "patch networkpolicies/other": false, "create clusterrolebindings": false, "patch customresourcedefinitions": false},
		"install":   {"patch customresourcedefinitions/functions.fission.io": false},
	} {
		for right, want := range rights {
			args := append([]string{"auth", "can-i", "--as=system:serviceaccount:" + c.Installation + ":stoke-" + role}, strings.Fields(strings.Replace(right, "pods/", "pods --subresource=", 1))...)
			if _, got := c.TryKubectl("", args...); got != want {
				t.Errorf("that %s may %s is %v", role, right, got)
			}
		}
	}
}
