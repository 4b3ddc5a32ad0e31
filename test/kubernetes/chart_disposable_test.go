//go:build cluster && disposable

package kubernetes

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
	"github.com/stokefn/stoke/test/harness"
)

func TestDisposableTheChartRefusesUnworkableInstallations(t *testing.T) {
	cluster := harness.TakeOver(t)
	refused := func(why string, settings ...string) {
		t.Helper()
		if output, ok := cluster.TryHelm(append([]string{"upgrade", "stoke", harness.ChartDir, "--values", cluster.ValuesFile}, settings...)...); ok || !strings.Contains(output, why) {
			t.Errorf("helm said %s, want %q", output, why)
		}
	}
	hookRefuses := func(why string) {
		t.Helper()
		stoketest.Contains(t, cluster.Fail("hook", "install"), why)
	}
	refused("set archives.s3.url", "--set", "control.replicas=2")

	cluster.Kubectl("create", "deployment", "executor", "--image=localhost/fission/fission-bundle:1", "--replicas=0")
	refused("still runs Fission (Deployment " + cluster.Namespace + "/executor)")
	hookRefuses("still runs Fission")
	cluster.Kubectl("delete", "deployment", "executor")

	cluster.KubectlApply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: fission-test}, webhooks: [
		{name: vfunction.fission.io, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: fission, name: webhook}}}]}`)
	refused("ValidatingWebhookConfiguration fission-test")
	hookRefuses("ValidatingWebhookConfiguration fission-test")
	cluster.Kubectl("delete", "validatingwebhookconfiguration", "fission-test")

	cluster.Kubectl("annotate", "--overwrite", "crd/packages.fission.io", "stoke/format=2")
	defer cluster.Kubectl("annotate", "--overwrite", "crd/packages.fission.io", "stoke/format=1")
	hookRefuses("installed by a newer Stoke")
}

func TestDisposableResourcesSurviveUninstallAndReinstall(t *testing.T) {
	harness.SkipIfShort(t)
	cluster := harness.TakeOver(t)
	cluster.Create("f.js", harness.Answering("kept")+"//"+strings.Repeat("x", 1<<20))
	cluster.KubectlApply(harness.RouteYAML("exposed", "f", "prefix: /exposed, createingress: true, later: {field: 1}"))
	cluster.Kubectl("wait", "httptrigger/exposed", "--for=condition=Exposed", "--timeout=90s")
	cluster.Get("/f").Expect(t, http.StatusOK, "kept")

	cluster.Helm("uninstall", "stoke", "--wait")
	stoketest.Eventually(t, "its pods have gone", func() bool { return len(cluster.Pods("")) == 0 })
	if left := cluster.KubectlInInstallation("get", "ingresses,secrets,deployments,services", "--field-selector=metadata.name!=stoke-tokens", "--output=name"); left != "" {
		t.Errorf("it left %s", left)
	}

	// Change a CRD, to imitate the CRDs that another release of Stoke, or Fission, left behind.
	cluster.Kubectl("patch", "crd/httptriggers.fission.io", "--type=json", `--patch=[{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}]`)
	cluster.Upgrade()
	stoketest.Contains(t, cluster.Kubectl("get", "httptriggers"), "READY")
	stoketest.Contains(t, cluster.Kubectl("get", "httptrigger/exposed", "-o", "jsonpath={.spec}"), `"later":{"field":1}`)
	cluster.Get("/exposed").Expect(t, http.StatusOK, "kept")
}

func TestDisposableAnInstallationServesOnlyTheNamespacesOnItsList(t *testing.T) {
	harness.SkipIfShort(t)
	cluster := harness.TakeOver(t)
	second := cluster.NewNamespace("second")
	other := cluster.NewNamespace("other")
	cluster.Kubectl("create", "serviceaccount", "worker")
	cluster.Upgrade("--set", fmt.Sprintf("namespaces={%s,%s},functions.serviceAccounts={worker},router.fissionAlias=true", cluster.Namespace, second))

	code := stoketest.File(t, "f.js", harness.Answering("listed"))
	cluster.Run("deploy", code, "-n", second, "--url=/second")
	cluster.Get("/second").Expect(t, http.StatusOK, "listed")
	stoketest.Contains(t, cluster.Run("fn", "list", "-A"), second)
	stoketest.Contains(t, cluster.Fail("deploy", code, "-n", other), "namespaces that this installation serves")
	if _, may := cluster.TryKubectl("", "auth", "can-i", "create", "pods", "-n", other, "--as=system:serviceaccount:"+cluster.Installation+":stoke-control"); may {
		t.Error("it may make pods elsewhere")
	}

	t.Run("the router answers as router.fission", func(t *testing.T) {
		cluster.Create("caller.js", `module.exports = () => fetch('http://router.fission/second');`)
		cluster.Get("/caller").Expect(t, http.StatusOK, "listed")
	})

	t.Run("a function may have an account that the operator lists", func(t *testing.T) {
		cluster.KubectlApply(harness.Manifest("Environment", "worker", "poolsize: 0, runtime: {image: node-env, podspec: {serviceAccountName: worker}}"))
		cluster.Create("worker.js", `module.exports = () => require('fs').readdirSync('/var/run/secrets/kubernetes.io/serviceaccount');`, "--env=worker")
		cluster.Get("/worker").Expect(t, http.StatusOK, `"token"`)
	})

	// The contract test uses the namespaces one and two. They are not on the installation's list, so no controller changes their objects.
	t.Run("custom resources meet the store's contract", func(t *testing.T) {
		connection, err := kube.Connect("")
		stoketest.Must(t, err)
		for _, name := range []string{"one", "two"} {
			cluster.Kubectl("create", "namespace", name)
			defer cluster.Kubectl("delete", "namespace", name)
		}
		cluster.Kubectl("delete", "stoke", "--all", "--all-namespaces")
		storetest.Run(t, func(t *testing.T) store.Store {
			t.Cleanup(func() { cluster.Kubectl("delete", "stoke", "--all", "--all-namespaces") })
			return &kube.Store{Cluster: connection}
		})
	})
}

func TestDisposableTheChartConfiguresLogAndTraceExport(t *testing.T) {
	harness.SkipIfShort(t)
	const trace = "0af7651916cd43dd8448eb211c80319c"
	cluster := harness.TakeOver(t)
	db := influxtest.Start(t, cluster.OwnAddress())
	collector := harness.NewCollector(t, cluster.OwnAddress())
	cluster.KubectlInInstallation("create", "secret", "generic", "stoke-telemetry", "--from-literal=headers=Api-Key=sesame",
		"--from-literal=username="+influxtest.Username, "--from-literal=password="+influxtest.Password)
	defer cluster.KubectlInInstallation("delete", "secret", "stoke-telemetry")
	defer cluster.Upgrade()
	cluster.Upgrade("--set", "logs.influxdb.url=http://"+db.Address+"/stoke,logs.influxdb.credentialsSecret=stoke-telemetry",
		"--set", "otlp.endpoint="+collector.URL+",otlp.headersSecret=stoke-telemetry")

	cluster.Create("f.js", harness.Printer)
	cluster.Post("/f", "traced", "Traceparent: 00-"+trace+"-b7ad6b7169203331-01").Expect(t, http.StatusOK, "ok")
	if spans := collector.AwaitTrace(t, trace, 4); spans["f/queue wait/cold start"] == nil || spans["f/execution"] == nil {
		t.Errorf("the spans are %v", spans)
	}
	stoketest.Eventually(t, "the collector has the line", func() bool { return strings.Contains(collector.LogText(), `string_value:"traced"`) })
	cluster.AwaitOutput("traced", "fn", "log", "f")
	db.Kill()
	stoketest.Contains(t, cluster.Fail("fn", "log", "f"), "InfluxDB at http://"+db.Address)
	db.Launch()
}

func TestDisposableAllRolesRunInOneProcess(t *testing.T) {
	harness.SkipIfShort(t)
	cluster := harness.TakeOver(t)
	keys := map[string]string{}
	for _, item := range []string{kube.TokenItem, kube.ControlItem, kube.ControlPublicItem, kube.RouterItem, kube.CollectorItem} {
		keys[item] = cluster.KubectlInInstallation("get", "secret/stoke-keys", "-o", fmt.Sprintf("go-template={{index .data %q | base64decode}}", item))
	}
	cluster.Create("f.js", harness.Probe)
	image := cluster.KubectlInInstallation("get", "deployment/stoke-control", "-o", "jsonpath={..image}")

	cluster.WithoutControl(func() {
		// This process replaces the control pod, so its kubeconfig selects the installation's namespace.
		config := stoketest.File(t, "kubeconfig", cluster.Kubectl("config", "view", "--raw", "--minify", "--flatten"))
		cluster.Kubectl("config", "set-context", "--current", "--kubeconfig", config, "--namespace", cluster.Installation)
		cmd := cluster.Command("serve", "--backend=kubernetes", "--data-dir", t.TempDir(), "--keys-dir", stoketest.Dir(t, keys), "--shutdown-delay=0",
			"--listen=127.0.0.1:18888", "--api-listen=127.0.0.1:18889", "--node=none",
			"--fetcher-image", strings.Replace(image, "/stoke:", "/stoke-fetcher:", 1), "--runtime-images=node-env="+cluster.Image("node-env"))
		cmd.Env = append(cmd.Env, "KUBECONFIG="+config)
		t.Run("served", func(t *testing.T) {
			harness.Follow(t, cmd)("linked to the control role")
			stoketest.Contains(t, cluster.Run("deploy", "--server=http://127.0.0.1:18889", stoketest.File(t, "g.js", harness.Answering("together")), "--url=/g"), "/g")
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:18888/g", nil)
			stoketest.Must(t, err)
			cluster.Do(req).Expect(t, http.StatusOK, "together")
		})
	})
}

func TestDisposableAnHTTPRouteFollowsItsRoute(t *testing.T) {
	const module = "sigs.k8s.io/gateway-api@v1.6.3"
	stoketest.Need(t, stoketest.NewRequirement("the Gateway API's CRDs", "go mod download "+module, "go", "mod", "download", module))
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	stoketest.Must(t, err)
	crd := filepath.Join(strings.TrimSpace(string(dir)), "config/crd/standard/gateway.networking.k8s.io_httproutes.yaml")

	cluster := harness.TakeOver(t)
	cluster.Create("f.js", harness.Probe)
	const gateway = ", routeConfig: {hostnames: [shop.example], gateway: {parentRefs: [{name: edge, namespace: infra}]}}"
	cluster.KubectlApply(harness.RouteYAML("shop", "f", "prefix: /shop"+gateway))
	cluster.AwaitKubectl("lacks the Gateway API's CRDs", "describe", "httptrigger/shop")
	harness.InstanceOf(t, cluster.Get("/shop"))

	cluster.Kubectl("create", "--filename", crd)
	defer cluster.Kubectl("delete", "--filename", crd)
	cluster.AwaitEstablished("httproutes.gateway.networking.k8s.io")
	cluster.KubectlApply(harness.RouteYAML("shop", "f", "relativeurl: /pay"+gateway))
	cluster.Kubectl("wait", "httptrigger/shop", "--for=condition=Exposed", "--timeout=90s")
	stoketest.Contains(t, exposureSpec(cluster.Cluster, "httproutes", "shop"), `"hostnames":["shop.example"]`, `"name":"edge","namespace":"infra"`, `{"type":"Exact","value":"/pay"}`, `"name":"stoke-router"`)

	cluster.KubectlApply(harness.RouteYAML("shop", "f", "relativeurl: /pay, routeConfig: {provider: ingress}"))
	stoketest.Eventually(t, "an Ingress has taken its place", func() bool {
		return exposureSpec(cluster.Cluster, "httproutes", "shop") == "" && exposureSpec(cluster.Cluster, "ingresses", "shop") != ""
	})
}
