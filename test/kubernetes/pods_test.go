//go:build cluster

package kubernetes

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAFunctionsPodIsLabelledOwnedAndHoldsNoToken(t *testing.T) {
	cluster := stoketest.ShareCluster(t)
	cluster.Create("f.js", `module.exports = async () => require('fs').existsSync('/var/run/secrets') ? 'it has a token' : process.env.HOSTNAME;`)
	cluster.AwaitWarm("node", 3)
	warm := cluster.InstanceNames("")
	name := harness.InstanceOf(t, cluster.Get("/f"))
	if !slices.Contains(warm, name) {
		t.Fatalf("%q answered, and the pool was %v", name, warm)
	}
	cluster.AwaitKubectl(name, "get", "pods", "-l", "functionName=f,environmentName=node")
	pod := getPod(t, cluster, name)
	if owners := pod.OwnerReferences; len(owners) != 1 || owners[0].Kind != "Environment" {
		t.Errorf("its owners are %v", owners)
	}

	policy := cluster.Kubectl("get", "networkpolicy/stoke-instances-"+cluster.Installation, "-o", "jsonpath={.spec}")
	stoketest.Contains(t, policy, `"podSelector":{"matchLabels":{"stoke/installation":"`+pod.Labels["stoke/installation"]+`"}},"policyTypes":["Ingress"]`, `"app.kubernetes.io/name":"stoke"`)

	t.Run("nobody else can load a warm pod", func(t *testing.T) {
		target := getPod(t, cluster, warm[slices.IndexFunc(warm, func(other string) bool { return other != name })]).Status.PodIP
		cluster.Create("neighbour.js", `process.env.NODE_TLS_REJECT_UNAUTHORIZED = '0';
			module.exports = ({ request }) => fetch(request.query.url, { method: 'POST', body: '{}', signal: AbortSignal.timeout(3000) })
				.then((answer) => 'answered ' + answer.status, () => 'refused');`, "--maxmemory=200")
		for url, want := range map[string]string{
			"https://" + target + ":18888/load":        "^refused$",
			"http://" + target + ":18888/load":         "^(refused|answered 400)$",
			"http://" + target + ":8888/v2/specialize": "^(refused|answered 403)$",
		} {
			if got := cluster.Get("/neighbour?url=" + url).Body; !regexp.MustCompile(want).MatchString(got) {
				t.Errorf("%s: %s", url, got)
			}
		}
	})
}

func TestPodSettingsApply(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.KubectlApply(harness.Manifest("Environment", "tuned", `poolsize: 1, imagepullsecret: pull, resources: {limits: {memory: 200Mi}}, runtime: {
		image: node-env, container: {env: [{name: A, value: container}]},
		podspec: {hostAliases: [{ip: 192.0.2.1, hostnames: [db]}], volumes: [{name: scratch, emptyDir: {}}],
			containers: [{name: tuned, env: [{name: B, value: podspec}], volumeMounts: [{name: scratch, mountPath: /scratch}]}]}}`))
	const code = `module.exports = async () => [process.env.A, process.env.B, process.env.C, require('fs').existsSync('/scratch'), process.env.HOSTNAME].join(' ');`
	ask := func(path, want string) corev1.Pod {
		t.Helper()
		return getPod(t, cluster, strings.TrimPrefix(cluster.Get(path).Expect(t, http.StatusOK, want).Body, want))
	}
	cluster.Create("pooled.js", code, "--env=tuned", "-e", "C=function")
	pod := ask("/pooled", "container podspec function true ")
	if s := pod.Spec; s.ImagePullSecrets[0].Name != "pull" || len(s.HostAliases) != 1 || s.Containers[0].Resources.Limits.Memory().String() != "200Mi" {
		t.Errorf("the pod is %+v", s)
	}

	cluster.Create("own.js", code, "--env=tuned", "--maxmemory=300", "--maxcpu=500", "--executortype=newdeploy")
	cluster.AwaitInstances("own", 1)
	if limits := ask("/own", "container podspec  true ").Spec.Containers[0].Resources.Limits; limits.Memory().String() != "300Mi" || limits.Cpu().String() != "500m" {
		t.Errorf("the function's own limits became %v", limits)
	}
}

func TestAPodspecCannotExceedWhatTheOperatorAllows(t *testing.T) {
	cluster := stoketest.ShareCluster(t)
	cluster.Kubectl("label", "--overwrite", "namespace", cluster.Namespace, "pod-security.kubernetes.io/enforce=privileged")
	cluster.Run("pkg", "create", "p", "--code", stoketest.File(t, "f.js", harness.Probe))
	cluster.Run("env", "create", "node", "--image=node-env", "--poolsize=0")
	cluster.KubectlApply("{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: lasting, annotations: {kubernetes.io/service-account.name: default}}}")
	for name, bad := range map[string]struct{ podspec, why string }{
		"privileged": {"containers: [{securityContext: {privileged: true}}]", "privileged"},
		"host":       {"volumes: [{name: root, hostPath: {path: /}}]", "hostPath"},
		"network":    {"hostNetwork: true", "hostNetwork"},
		"account":    {"serviceAccountName: admin", "service account admin"},
		"mounted":    {"volumes: [{name: v, secret: {secretName: lasting}}]", "Secret lasting is one"},
		"variable":   {"containers: [{envFrom: [{secretRef: {name: lasting}}]}]", "Secret lasting is one"},
		"token":      {"automountServiceAccountToken: true", "service account default"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster.KubectlApply(harness.Manifest("Environment", name, "runtime: {image: node-env, podspec: {"+bad.podspec+"}}") +
				harness.Manifest("Function", "of-"+name, "environment: {name: "+name+"}, package: {packageref: {name: p}}") +
				harness.Manifest("Function", name, "environment: {name: node}, package: {packageref: {name: p}}, podspec: {"+bad.podspec+"}"))
			for _, object := range []string{"environment/" + name, "function/" + name} {
				cluster.AwaitKubectl("False Unsupported", readyConditionArgs(object)...)
				stoketest.Contains(t, cluster.Kubectl(readyConditionArgs(object)...), bad.why, "the chart's functions.")
			}
			cluster.Fail("fn", "test", name)
			cluster.Fail("fn", "test", "of-"+name)
		})
	}
	if pods := cluster.Pods(""); len(pods) > 0 {
		t.Errorf("pods were made: %v", pods)
	}
}

func TestATerminatingPodGetsNoNewRequests(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.Create("f.js", harness.Probe, "--concurrency=1", "--requestsperpod=10")
	evict := func(pod string) {
		eviction := fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod)
		cluster.Kubectl("create", "--raw", "/api/v1/namespaces/"+cluster.Namespace+"/pods/"+pod+"/eviction", "-f", stoketest.File(t, "eviction.json", eviction))
	}
	for how, end := range map[string]func(string){"deleted": cluster.Terminate, "evicted": evict} {
		t.Run(how, func(t *testing.T) {
			pod := harness.InstanceOf(t, cluster.Get("/f"))
			gate := cluster.NewGate(t)
			held := gate.Hold("/f", 1)
			stop := cluster.SteadyLoad(t, "/f")
			end(pod)
			stoketest.Eventually(t, "another pod answers", func() bool { return harness.InstanceOf(t, cluster.Get("/f")) != pod })
			gate.Open()
			held()[0].Expect(t, http.StatusOK, pod)
			cluster.AwaitGone(pod)
			stop()
		})
	}
	t.Run("restarted in place", func(t *testing.T) {
		// Changing the image is the only way to restart a container whose restart policy is Never.
		pod := harness.InstanceOf(t, cluster.Get("/f"))
		cluster.Kubectl("set", "image", "pod/"+pod, "node="+cluster.Image("python-env"))
		cluster.AwaitGone(pod)
		if harness.InstanceOf(t, cluster.Get("/f")) == pod {
			t.Error("the pod answered")
		}
	})
}

func TestAWrongImageIsReportedAndCanBeCorrected(t *testing.T) {
	cluster := harness.StartBaselineCluster(t)
	cluster.Run("env", "create", "js", "--image=localhost/absent:1")
	cluster.Try("fn", "create", "f", "--env=js", "--code", stoketest.File(t, "f.js", harness.Probe), "--url=/f")
	cluster.AwaitKubectl("cannot run image localhost/absent:1", readyConditionArgs("environment/js")...)
	cluster.Get("/f").Expect(t, http.StatusServiceUnavailable, "environment is not ready")
	cluster.Run("env", "update", "js", "--image=node-env")
	harness.InstanceOf(t, cluster.Get("/f"))
	stoketest.Eventually(t, "the broken pods have gone", func() bool {
		return !strings.Contains(cluster.Kubectl("get", "pods", "-o", "jsonpath={..image}"), "absent")
	})
}

func TestWarmPodsServeWhileAQuotaBlocksNewPods(t *testing.T) {
	cluster := stoketest.ShareCluster(t)
	for i := range 4 {
		cluster.Create(fmt.Sprint("f", i, ".js"), harness.Probe)
	}
	cluster.AwaitWarm("node", 3)
	cluster.Kubectl("create", "quota", "full", "--hard=pods=3")
	cluster.AwaitKubectl("pods", "get", "quota/full", "-o", "jsonpath={.status.used}")
	harness.InstanceOf(t, cluster.Get("/f0"))
	cluster.AwaitKubectl("exceeded quota", readyConditionArgs("environment/node")...)
	harness.InstanceOf(t, cluster.Get("/f1"))
	harness.InstanceOf(t, cluster.Get("/f2"))
	cluster.Get("/f3").Expect(t, http.StatusServiceUnavailable, "environment is not ready")
}

func TestAnUnschedulablePodIsDeletedWithItsFunction(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.Create("huge.js", harness.Probe, "--mincpu=9000000", "--minscale=1")
	cluster.AwaitKubectl("Pending", "get", "pods", "-l", "functionName=huge")
	cluster.AwaitOutput("Insufficient cpu", "fn", "describe", "huge")
	cluster.Run("fn", "delete", "huge")
	stoketest.Eventually(t, "the pod has gone", func() bool { return len(cluster.Pods("functionName=huge")) == 0 })
}

func TestWaitingFunctionsGetTheirPodsInParallel(t *testing.T) {
	cluster := stoketest.ShareCluster(t)
	// A scheduling gate holds every pod until the test removes it. If all n pods exist by then, Stoke created them in parallel.
	cluster.KubectlApply(harness.Manifest("Environment", "node", "poolsize: 0, runtime: {image: node-env, podspec: {schedulingGates: [{name: test}]}}"))
	const n = 6
	for i := range n {
		cluster.Create(fmt.Sprint("f", i, ".js"), harness.Probe)
	}
	answers := stoketest.InParallel(n, func(i int) stoketest.Response { return cluster.Get(fmt.Sprint("/f", i)) })
	stoketest.Eventually(t, "there is a pod for each", func() bool { return len(cluster.Pods("")) >= n })
	for _, pod := range cluster.Pods("") {
		cluster.Kubectl("patch", "pod", pod, "--type=merge", `--patch={"spec": {"schedulingGates": null}}`)
	}
	if got := harness.CountDistinct(t, answers()); got != n {
		t.Errorf("%d pods answered", got)
	}
}

// fissionRuntime imitates Fission's Node image: it is slow to listen, has no /healthz,
// and reports WebSocket events to the fetcher. It responds with the path and the text of the code that it loaded.
const fissionRuntime = `
const fs = require('fs');
let code;
const server = require('http').createServer(async (request, response) => {
	let body = '';
	for await (const chunk of request) body += chunk;
	if (code === undefined) {
		const path = { '/specialize': () => '/userfunc/user', '/v2/specialize': () => JSON.parse(body).filepath }[request.url]?.();
		if (!path) process.exit(9);
		const file = fs.statSync(path).isDirectory() ? path + '/' + JSON.parse(body).functionName : path;
		code = file + ' ' + fs.readFileSync(file);
		return response.writeHead(202).end();
	}
	const events = await Promise.all(['start', 'end'].map((event) => fetch('http://127.0.0.1:8000/wsevent/' + event, { method: 'POST' })));
	response.end([code, ...events.map((event) => event.status), process.env.FLAVOUR].join(' '));
});
setTimeout(() => server.listen(8888), 700);
process.on('SIGTERM', () => process.exit());`

func TestImagesThatImplementFissionsProtocolWork(t *testing.T) {
	cluster := harness.StartBaselineCluster(t)
	for version := 1; version <= 2; version++ {
		cluster.KubectlApply(harness.Manifest("Environment", fmt.Sprint("v", version),
			fmt.Sprintf("version: %d, poolsize: 1, runtime: {image: %s, container: {command: [node, -e, %q]}}", version, cluster.Image("node-env"), fissionRuntime)))
	}
	cluster.Create("one.txt", "first", "--env=v1")
	cluster.Get("/one").Expect(t, http.StatusOK, "/userfunc/user first 200 200")
	cluster.Create("two.txt", "second", "--env=v2")
	cluster.Get("/two").Expect(t, http.StatusOK, "/userfunc/deployarchive second 200 200")
	cluster.Run("deploy", stoketest.Dir(t, map[string]string{"a": "third", "b": ""}), "--name=three", "--url=/three", "--env=v2", "--entry=a", "-e", "FLAVOUR=mint")
	cluster.Get("/three").Expect(t, http.StatusOK, "/userfunc/deployarchive/a third 200 200 mint")

	cluster.Run("secret", "create", "taste", "--from-literal=FLAVOUR=lime")
	cluster.Run("fn", "update", "two", "--env-from=secret/taste")
	cluster.Get("/two").Expect(t, http.StatusOK, "lime")
	cluster.Run("secret", "update", "taste", "--from-literal=FLAVOUR=plum")
	cluster.Get("/two").Expect(t, http.StatusOK, "plum")
}

func TestAnImageThatServesHTTPIsAFunction(t *testing.T) {
	cluster := harness.StartBaselineCluster(t)
	serving := func(text string) string {
		return "--args=-e require('http').createServer((q,r)=>r.end('" + text + "'+q.url)).listen(8080);process.on('SIGTERM',process.exit)"
	}
	cluster.Run("fn", "run-container", "web", "--image", cluster.Image("node-env"), "--port=8080", "--command=node", serving("first"), "--prefix=/web", "--method=ANY")
	cluster.AwaitInstances("web", 1)
	cluster.Get("/web/a").Expect(t, http.StatusOK, "first/a")
	cluster.AwaitKubectl("web-", "get", "pods", "-l", "functionName=web")

	stop := cluster.SteadyLoad(t, "/web")
	cluster.Run("fn", "update-container", "web", serving("second"))
	cluster.Get("/web").Expect(t, http.StatusOK, "second/")
	stoketest.Contains(t, cluster.Fail("fn", "update-container", "web", "--image=localhost/absent:1"), "cannot run image", "web-v2 is still serving")
	stop()

	cluster.Run("secret", "create", "db", "--from-literal=PASSWORD=hunter2")
	cluster.Run("fn", "update-container", "web", "--image", cluster.Image("node-env"), "--secret=db",
		serving("'+process.env.PASSWORD+require('fs').readFileSync('/secrets/"+cluster.Namespace+"/db/PASSWORD')+'"))
	cluster.Get("/web").Expect(t, http.StatusOK, "hunter2hunter2")

	stoketest.Contains(t, cluster.Run("fn", "describe", "web"), cluster.Image("node-env"))
	stoketest.Contains(t, cluster.Fail("fn", "get", "web"), "is a container function")
	cluster.Run("fn", "delete", "web")
	// The timeout leaves a busy cluster time to start the pod.
	stoketest.Contains(t, cluster.Fail("fn", "run-container", "deaf", "--image", cluster.Image("node-env"), "--port=81", "--timeout=40s"), "nothing accepts connections on port 81")
	cluster.Run("fn", "delete", "deaf")
	stoketest.Eventually(t, "the pods have gone", func() bool { return len(cluster.Pods("")) == 0 })
}

func TestLogsSurvivePodDeletionAndFileRotation(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.Create("brief.js", harness.Probe, "--onceonly")
	cluster.AwaitGone(harness.InstanceOf(t, cluster.Get("/brief?log=once")))
	cluster.AwaitOutput("once", "fn", "log", "brief")

	// The kubelet rotates a container's log file at 10 MiB, and `kubectl logs` shows only the newest file.
	cluster.Create("f.js", harness.Probe, "--concurrency=1")
	pod := harness.InstanceOf(t, cluster.Get("/f?log=before"))
	cluster.AwaitOutput("before", "fn", "log", "f")
	for range 2 {
		harness.InstanceOf(t, cluster.Get("/f?flood=1"))
	}
	stoketest.Eventually(t, "the file has been rotated", func() bool { return !strings.Contains(cluster.Kubectl("logs", pod, "--limit-bytes=100"), "before") })
	stoketest.Eventually(t, "later output is kept", func() bool {
		harness.InstanceOf(t, cluster.Get("/f?log=after"))
		return strings.Contains(cluster.Run("fn", "log", "f"), "after")
	})
}

func TestAPodThatIsEvictedAsItStartsFailsNoRequest(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.Apply(harness.Manifest("Environment", "held", "poolsize: 0, runtime: {image: node-env, podspec: {containers: [], schedulingGates: [{name: test/held}]}}"))
	cluster.Create("f.js", harness.Answering("served"), "--env=held")
	answers := stoketest.InParallel(1, func(int) stoketest.Response { return cluster.Get("/f") })
	awaitPodOtherThan := func(previous string) (pod string) {
		stoketest.Eventually(t, "a pod is starting", func() bool {
			pod = strings.Join(cluster.Pods("environmentName=held"), " ")
			return pod != "" && pod != previous && !strings.Contains(pod, " ")
		})
		return pod
	}
	first := awaitPodOtherThan("")
	cluster.Terminate(first)
	cluster.Kubectl("patch", "pod", awaitPodOtherThan(first), "--type=json", "--patch", `[{"op": "remove", "path": "/spec/schedulingGates"}]`)
	answers()[0].Expect(t, http.StatusOK, "served")
}
