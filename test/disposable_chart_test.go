//go:build cluster && disposable

package test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/observe/logs/influx/influxtest"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestDisposableTheChartRefusesWhatCannotWork(t *testing.T) {
	i := takeOver(t)
	refused := func(why string, settings ...string) {
		t.Helper()
		if output, ok := i.tryHelm(append([]string{"upgrade", "stoke", chart, "--values", i.values}, settings...)...); ok || !strings.Contains(output, why) {
			t.Errorf("helm said %s, want %q", output, why)
		}
	}
	hookRefuses := func(why string) {
		t.Helper()
		stoketest.Contains(t, i.Fail("hook", "install"), why)
	}
	refused("set archives.s3.url", "--set", "control.replicas=2")

	i.Kubectl("create", "deployment", "executor", "--image=localhost/fission/fission-bundle:1", "--replicas=0")
	refused("still runs Fission (Deployment " + i.Namespace + "/executor)")
	hookRefuses("still runs Fission")
	i.Kubectl("delete", "deployment", "executor")

	i.KubectlApply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: fission-test}, webhooks: [
		{name: vfunction.fission.io, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: fission, name: webhook}}}]}`)
	refused("ValidatingWebhookConfiguration fission-test")
	hookRefuses("ValidatingWebhookConfiguration fission-test")
	i.Kubectl("delete", "validatingwebhookconfiguration", "fission-test")

	i.Kubectl("annotate", "--overwrite", "crd/packages.fission.io", "stoke/format=2")
	defer i.Kubectl("annotate", "--overwrite", "crd/packages.fission.io", "stoke/format=1")
	hookRefuses("installed by a newer Stoke")
}

func TestDisposableResourcesOutlastUpgradesAndTheRelease(t *testing.T) {
	skipIfShort(t)
	i := takeOver(t)
	i.Create("f.js", answering("kept")+"//"+strings.Repeat("x", 1<<20))
	i.KubectlApply(routeYAML("exposed", "f", "prefix: /exposed, createingress: true, later: {field: 1}"))
	i.Kubectl("wait", "httptrigger/exposed", "--for=condition=Exposed", "--timeout=90s")
	i.Get("/f").Expect(t, http.StatusOK, "kept")

	i.helm("uninstall", "stoke", "--wait")
	stoketest.Eventually(t, "its pods have gone", func() bool { return len(i.Pods("")) == 0 })
	if left := i.own("get", "ingresses,secrets,deployments,services", "--field-selector=metadata.name!=stoke-tokens", "--output=name"); left != "" {
		t.Errorf("it left %s", left)
	}

	// These stand for the CRDs of another release, or Fission's.
	i.Kubectl("patch", "crd/httptriggers.fission.io", "--type=json", `--patch=[{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}]`)
	i.upgrade()
	stoketest.Contains(t, i.Kubectl("get", "httptriggers"), "READY")
	stoketest.Contains(t, i.Kubectl("get", "httptrigger/exposed", "-o", "jsonpath={.spec}"), `"later":{"field":1}`)
	i.Get("/exposed").Expect(t, http.StatusOK, "kept")
}

func TestDisposableAnInstallationServesOnlyTheNamespacesOnItsList(t *testing.T) {
	skipIfShort(t)
	i := takeOver(t)
	second, other := i.NewNamespace("second"), i.NewNamespace("other")
	i.Kubectl("create", "serviceaccount", "worker")
	i.upgrade("--set", fmt.Sprintf("namespaces={%s,%s},functions.serviceAccounts={worker},router.fissionAlias=true", i.Namespace, second))

	code := stoketest.File(t, "f.js", answering("listed"))
	i.Run("deploy", code, "-n", second, "--url=/second")
	i.Get("/second").Expect(t, http.StatusOK, "listed")
	stoketest.Contains(t, i.Run("fn", "list", "-A"), second)
	stoketest.Contains(t, i.Fail("deploy", code, "-n", other), "namespaces that this installation serves")
	if _, may := i.TryKubectl("", "auth", "can-i", "create", "pods", "-n", other, "--as=system:serviceaccount:"+i.Installation+":stoke-control"); may {
		t.Error("it may make pods elsewhere")
	}

	t.Run("the router answers as router.fission", func(t *testing.T) {
		i.Create("caller.js", `module.exports = () => fetch('http://router.fission/second');`)
		i.Get("/caller").Expect(t, http.StatusOK, "listed")
	})

	t.Run("a function may have an account that the operator lists", func(t *testing.T) {
		i.KubectlApply(manifest("Environment", "worker", "poolsize: 0, runtime: {image: node-env, podspec: {serviceAccountName: worker}}"))
		i.Create("worker.js", `module.exports = () => require('fs').readdirSync('/var/run/secrets/kubernetes.io/serviceaccount');`, "--env=worker")
		i.Get("/worker").Expect(t, http.StatusOK, `"token"`)
	})

	// No controller acts on the namespaces that this needs.
	t.Run("custom resources meet the store's contract", func(t *testing.T) {
		cluster, err := kube.Connect("")
		stoketest.Must(t, err)
		for _, name := range []string{"one", "two"} {
			i.Kubectl("create", "namespace", name)
			defer i.Kubectl("delete", "namespace", name)
		}
		i.Kubectl("delete", "stoke", "--all", "--all-namespaces")
		storetest.Run(t, func(t *testing.T) store.Store {
			t.Cleanup(func() { i.Kubectl("delete", "stoke", "--all", "--all-namespaces") })
			return &kube.Store{Cluster: cluster}
		})
	})
}

func TestDisposableLogsAndTracesGoWhereTheChartSays(t *testing.T) {
	skipIfShort(t)
	const trace = "0af7651916cd43dd8448eb211c80319c"
	i := takeOver(t)
	db, c := influxtest.Start(t, i.OwnAddress()), newCollector(t, i.OwnAddress())
	i.own("create", "secret", "generic", "stoke-telemetry", "--from-literal=headers=Api-Key=sesame",
		"--from-literal=username="+influxtest.Username, "--from-literal=password="+influxtest.Password)
	defer i.own("delete", "secret", "stoke-telemetry")
	defer i.upgrade()
	i.upgrade("--set", "logs.influxdb.url=http://"+db.Address+"/stoke,logs.influxdb.credentialsSecret=stoke-telemetry",
		"--set", "otlp.endpoint="+c.URL+",otlp.headersSecret=stoke-telemetry")

	i.Create("f.js", printing)
	i.Post("/f", "traced", "Traceparent: 00-"+trace+"-b7ad6b7169203331-01").Expect(t, http.StatusOK, "ok")
	if spans := c.trace(t, trace, 4); spans["f/queue wait/cold start"] == nil || spans["f/execution"] == nil {
		t.Errorf("the spans are %v", spans)
	}
	stoketest.Eventually(t, "the collector has the line", func() bool { return strings.Contains(c.logText(), `string_value:"traced"`) })
	i.AwaitOutput("traced", "fn", "log", "f")
	db.Kill()
	stoketest.Contains(t, i.Fail("fn", "log", "f"), "InfluxDB at http://"+db.Address)
	db.Launch()
}

func TestDisposableAllRolesRunInOneProcess(t *testing.T) {
	skipIfShort(t)
	i := takeOver(t)
	keys := map[string]string{}
	for _, item := range []string{kube.TokenItem, kube.ControlItem, kube.ControlPublicItem, kube.RouterItem, kube.CollectorItem} {
		keys[item] = i.own("get", "secret/stoke-keys", "-o", fmt.Sprintf("go-template={{index .data %q | base64decode}}", item))
	}
	i.Create("f.js", probe)
	image := i.own("get", "deployment/stoke-control", "-o", "jsonpath={..image}")

	i.withoutControl(func() {
		// It stands in for the installation, from the same namespace of the same cluster.
		config := stoketest.File(t, "kubeconfig", i.Kubectl("config", "view", "--raw", "--minify", "--flatten"))
		i.Kubectl("config", "set-context", "--current", "--kubeconfig", config, "--namespace", i.Installation)
		cmd := i.Command("serve", "--backend=kubernetes", "--data-dir", t.TempDir(), "--keys-dir", stoketest.Dir(t, keys), "--shutdown-delay=0",
			"--listen=127.0.0.1:18888", "--api-listen=127.0.0.1:18889", "--node=none",
			"--fetcher-image", strings.Replace(image, "/stoke:", "/stoke-fetcher:", 1), "--runtime-images=node-env="+i.Image("node-env"))
		cmd.Env = append(cmd.Env, "KUBECONFIG="+config)
		t.Run("served", func(t *testing.T) {
			follow(t, cmd)("linked to the pool")
			stoketest.Contains(t, i.Run("deploy", "--server=http://127.0.0.1:18889", stoketest.File(t, "g.js", answering("together")), "--url=/g"), "/g")
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:18888/g", nil)
			stoketest.Must(t, err)
			i.Do(req).Expect(t, http.StatusOK, "together")
		})
	})
}

func TestDisposableAnHTTPRouteFollowsItsRoute(t *testing.T) {
	const module = "sigs.k8s.io/gateway-api@v1.6.3"
	stoketest.Need(t, stoketest.NewRequirement("the Gateway API's CRDs", "go mod download "+module, "go", "mod", "download", module))
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	stoketest.Must(t, err)
	crd := filepath.Join(strings.TrimSpace(string(dir)), "config/crd/standard/gateway.networking.k8s.io_httproutes.yaml")

	i := takeOver(t)
	i.Create("f.js", probe)
	const gateway = ", routeConfig: {hostnames: [shop.example], gateway: {parentRefs: [{name: edge, namespace: infra}]}}"
	i.KubectlApply(routeYAML("shop", "f", "prefix: /shop"+gateway))
	i.AwaitKubectl("lacks the Gateway API's CRDs", "describe", "httptrigger/shop")
	instanceOf(t, i.Get("/shop"))

	i.Kubectl("create", "--filename", crd)
	defer i.Kubectl("delete", "--filename", crd)
	i.AwaitEstablished("httproutes.gateway.networking.k8s.io")
	i.KubectlApply(routeYAML("shop", "f", "relativeurl: /pay"+gateway))
	i.Kubectl("wait", "httptrigger/shop", "--for=condition=Exposed", "--timeout=90s")
	stoketest.Contains(t, entrance(i.Cluster, "httproutes", "shop"), `"hostnames":["shop.example"]`, `"name":"edge","namespace":"infra"`, `{"type":"Exact","value":"/pay"}`, `"name":"stoke-router"`)

	i.KubectlApply(routeYAML("shop", "f", "relativeurl: /pay, routeConfig: {provider: ingress}"))
	stoketest.Eventually(t, "an Ingress has taken its place", func() bool {
		return entrance(i.Cluster, "httproutes", "shop") == "" && entrance(i.Cluster, "ingresses", "shop") != ""
	})
}
