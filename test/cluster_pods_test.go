//go:build cluster

package test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAFunctionsPodIsLabelledOwnedAndHoldsNoToken(t *testing.T) {
	c := stoketest.ShareCluster(t)
	c.Create("f.js", `module.exports = async () => require('fs').existsSync('/var/run/secrets') ? 'it has a token' : process.env.HOSTNAME;`)
	c.AwaitWarm("node", 3)
	warm := c.Names("")
	name := instanceOf(t, c.Get("/f"))
	if !slices.Contains(warm, name) {
		t.Fatalf("%q answered, and the pool was %v", name, warm)
	}
	c.AwaitKubectl(name, "get", "pods", "-l", "functionName=f,environmentName=node")
	pod := podOf(t, c, name)
	if owners := pod.OwnerReferences; len(owners) != 1 || owners[0].Kind != "Environment" {
		t.Errorf("its owners are %v", owners)
	}

	policy := c.Kubectl("get", "networkpolicy/stoke-instances-"+c.Installation, "-o", "jsonpath={.spec}")
	stoketest.Contains(t, policy, `"podSelector":{"matchLabels":{"stoke/installation":"`+pod.Labels["stoke/installation"]+`"}},"policyTypes":["Ingress"]`, `"app.kubernetes.io/name":"stoke"`)

	t.Run("nobody else can load a warm pod", func(t *testing.T) {
		target := podOf(t, c, warm[slices.IndexFunc(warm, func(other string) bool { return other != name })]).Status.PodIP
		c.Create("neighbour.js", `process.env.NODE_TLS_REJECT_UNAUTHORIZED = '0';
			module.exports = ({ request }) => fetch(request.query.url, { method: 'POST', body: '{}', signal: AbortSignal.timeout(3000) })
				.then((answer) => 'answered ' + answer.status, () => 'refused');`, "--maxmemory=200")
		for url, want := range map[string]string{
			"https://" + target + ":18888/load":        "^refused$",
			"http://" + target + ":18888/load":         "^(refused|answered 400)$",
			"http://" + target + ":8888/v2/specialize": "^(refused|answered 403)$",
		} {
			if got := c.Get("/neighbour?url=" + url).Body; !regexp.MustCompile(want).MatchString(got) {
				t.Errorf("%s: %s", url, got)
			}
		}
	})
}

func TestPodSettingsApply(t *testing.T) {
	c := startCluster(t)
	c.KubectlApply(manifest("Environment", "tuned", `poolsize: 1, imagepullsecret: pull, resources: {limits: {memory: 200Mi}}, runtime: {
		image: node-env, container: {env: [{name: A, value: container}]},
		podspec: {hostAliases: [{ip: 192.0.2.1, hostnames: [db]}], volumes: [{name: scratch, emptyDir: {}}],
			containers: [{name: tuned, env: [{name: B, value: podspec}], volumeMounts: [{name: scratch, mountPath: /scratch}]}]}}`))
	const code = `module.exports = async () => [process.env.A, process.env.B, process.env.C, require('fs').existsSync('/scratch'), process.env.HOSTNAME].join(' ');`
	ask := func(path, want string) corev1.Pod {
		t.Helper()
		return podOf(t, c, strings.TrimPrefix(c.Get(path).Expect(t, http.StatusOK, want).Body, want))
	}
	c.Create("pooled.js", code, "--env=tuned", "-e", "C=function")
	pod := ask("/pooled", "container podspec function true ")
	if s := pod.Spec; s.ImagePullSecrets[0].Name != "pull" || len(s.HostAliases) != 1 || s.Containers[0].Resources.Limits.Memory().String() != "200Mi" {
		t.Errorf("the pod is %+v", s)
	}

	c.Create("own.js", code, "--env=tuned", "--maxmemory=300", "--maxcpu=500", "--executortype=newdeploy")
	c.AwaitInstances("own", 1)
	if limits := ask("/own", "container podspec  true ").Spec.Containers[0].Resources.Limits; limits.Memory().String() != "300Mi" || limits.Cpu().String() != "500m" {
		t.Errorf("the function's own limits became %v", limits)
	}
}

func TestAPodspecGivesNoMoreThanTheOperatorAllows(t *testing.T) {
	c := stoketest.ShareCluster(t)
	c.Kubectl("label", "--overwrite", "namespace", c.Namespace, "pod-security.kubernetes.io/enforce=privileged")
	c.Run("pkg", "create", "p", "--code", stoketest.File(t, "f.js", probe))
	c.Run("env", "create", "node", "--image=node-env", "--poolsize=0")
	c.KubectlApply("{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: lasting, annotations: {kubernetes.io/service-account.name: default}}}")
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
			c.KubectlApply(manifest("Environment", name, "runtime: {image: node-env, podspec: {"+bad.podspec+"}}") +
				manifest("Function", "of-"+name, "environment: {name: "+name+"}, package: {packageref: {name: p}}") +
				manifest("Function", name, "environment: {name: node}, package: {packageref: {name: p}}, podspec: {"+bad.podspec+"}"))
			for _, object := range []string{"environment/" + name, "function/" + name} {
				c.AwaitKubectl("False Unsupported", readiness(object)...)
				stoketest.Contains(t, c.Kubectl(readiness(object)...), bad.why, "the chart's functions.")
			}
			c.Fail("fn", "test", name)
			c.Fail("fn", "test", "of-"+name)
		})
	}
	if pods := c.Pods(""); len(pods) > 0 {
		t.Errorf("pods were made: %v", pods)
	}
}

func TestAPodThatEndsIsNotServedFrom(t *testing.T) {
	c := startCluster(t)
	c.Create("f.js", probe, "--concurrency=1", "--requestsperpod=10")
	evict := func(pod string) {
		eviction := fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod)
		c.Kubectl("create", "--raw", "/api/v1/namespaces/"+c.Namespace+"/pods/"+pod+"/eviction", "-f", stoketest.File(t, "eviction.json", eviction))
	}
	for how, end := range map[string]func(string){"deleted": c.Terminate, "evicted": evict} {
		t.Run(how, func(t *testing.T) {
			pod, g := instanceOf(t, c.Get("/f")), c.NewGate(t)
			held, stop := g.Hold("/f", 1), c.SteadyLoad(t, "/f")
			end(pod)
			stoketest.Eventually(t, "another pod answers", func() bool { return instanceOf(t, c.Get("/f")) != pod })
			g.Open()
			held()[0].Expect(t, http.StatusOK, pod)
			c.AwaitGone(pod)
			stop()
		})
	}
	t.Run("restarted in place", func(t *testing.T) {
		// A change of image is the one way to restart a container that never restarts by itself.
		pod := instanceOf(t, c.Get("/f"))
		c.Kubectl("set", "image", "pod/"+pod, "node="+c.Image("python-env"))
		c.AwaitGone(pod)
		if instanceOf(t, c.Get("/f")) == pod {
			t.Error("the pod answered")
		}
	})
}

func TestAWrongImageIsReportedAndMended(t *testing.T) {
	c := onBaseline(t)
	c.Run("env", "create", "js", "--image=localhost/absent:1")
	c.Try("fn", "create", "f", "--env=js", "--code", stoketest.File(t, "f.js", probe), "--url=/f")
	c.AwaitKubectl("cannot run image localhost/absent:1", readiness("environment/js")...)
	c.Get("/f").Expect(t, http.StatusServiceUnavailable, "environment is not ready")
	c.Run("env", "update", "js", "--image=node-env")
	instanceOf(t, c.Get("/f"))
	stoketest.Eventually(t, "the broken pods have gone", func() bool { return !strings.Contains(c.Kubectl("get", "pods", "-o", "jsonpath={..image}"), "absent") })
}

func TestWarmPodsServeWhileNoMoreCanBeMade(t *testing.T) {
	c := stoketest.ShareCluster(t)
	for i := range 4 {
		c.Create(fmt.Sprint("f", i, ".js"), probe)
	}
	c.AwaitWarm("node", 3)
	c.Kubectl("create", "quota", "full", "--hard=pods=3")
	c.AwaitKubectl("pods", "get", "quota/full", "-o", "jsonpath={.status.used}")
	instanceOf(t, c.Get("/f0"))
	c.AwaitKubectl("exceeded quota", readiness("environment/node")...)
	instanceOf(t, c.Get("/f1"))
	instanceOf(t, c.Get("/f2"))
	c.Get("/f3").Expect(t, http.StatusServiceUnavailable, "environment is not ready")
}

func TestAPodThatCannotBeScheduledGoesWithItsFunction(t *testing.T) {
	c := startCluster(t)
	c.Create("huge.js", probe, "--mincpu=9000000", "--minscale=1")
	c.AwaitKubectl("Pending", "get", "pods", "-l", "functionName=huge")
	c.AwaitOutput("Insufficient cpu", "fn", "describe", "huge")
	c.Run("fn", "delete", "huge")
	stoketest.Eventually(t, "the pod has gone", func() bool { return len(c.Pods("functionName=huge")) == 0 })
}

func TestWaitingFunctionsGetTheirPodsInParallel(t *testing.T) {
	c := stoketest.ShareCluster(t)
	// No pod can be scheduled until its gate is lifted, so none waited for another.
	c.KubectlApply(manifest("Environment", "node", "poolsize: 0, runtime: {image: node-env, podspec: {schedulingGates: [{name: test}]}}"))
	const n = 6
	for i := range n {
		c.Create(fmt.Sprint("f", i, ".js"), probe)
	}
	answers := stoketest.InParallel(n, func(i int) stoketest.Response { return c.Get(fmt.Sprint("/f", i)) })
	stoketest.Eventually(t, "there is a pod for each", func() bool { return len(c.Pods("")) >= n })
	for _, pod := range c.Pods("") {
		c.Kubectl("patch", "pod", pod, "--type=merge", `--patch={"spec": {"schedulingGates": null}}`)
	}
	if got := distinct(t, answers()); got != n {
		t.Errorf("%d pods answered", got)
	}
}

// fissionRuntime does what Fission's Node image does: it is slow to listen, has no
// /healthz, and tells the fetcher of WebSockets. It answers with its code's text.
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

func TestImagesThatSpeakFissionsProtocolWork(t *testing.T) {
	c := onBaseline(t)
	for version := 1; version <= 2; version++ {
		c.KubectlApply(manifest("Environment", fmt.Sprint("v", version),
			fmt.Sprintf("version: %d, poolsize: 1, runtime: {image: %s, container: {command: [node, -e, %q]}}", version, c.Image("node-env"), fissionRuntime)))
	}
	c.Create("one.txt", "first", "--env=v1")
	c.Get("/one").Expect(t, http.StatusOK, "/userfunc/user first 200 200")
	c.Create("two.txt", "second", "--env=v2")
	c.Get("/two").Expect(t, http.StatusOK, "/userfunc/deployarchive second 200 200")
	c.Run("deploy", stoketest.Dir(t, map[string]string{"a": "third", "b": ""}), "--name=three", "--url=/three", "--env=v2", "--entry=a", "-e", "FLAVOUR=mint")
	c.Get("/three").Expect(t, http.StatusOK, "/userfunc/deployarchive/a third 200 200 mint")

	c.Run("secret", "create", "taste", "--from-literal=FLAVOUR=lime")
	c.Run("fn", "update", "two", "--env-from=secret/taste")
	c.Get("/two").Expect(t, http.StatusOK, "lime")
	c.Run("secret", "update", "taste", "--from-literal=FLAVOUR=plum")
	c.Get("/two").Expect(t, http.StatusOK, "plum")
}

func TestAnImageThatServesHTTPIsAFunction(t *testing.T) {
	c := onBaseline(t)
	serving := func(text string) string {
		return "--args=-e require('http').createServer((q,r)=>r.end('" + text + "'+q.url)).listen(8080);process.on('SIGTERM',process.exit)"
	}
	c.Run("fn", "run-container", "web", "--image", c.Image("node-env"), "--port=8080", "--command=node", serving("first"), "--prefix=/web", "--method=ANY")
	c.AwaitInstances("web", 1)
	c.Get("/web/a").Expect(t, http.StatusOK, "first/a")
	c.AwaitKubectl("web-", "get", "pods", "-l", "functionName=web")

	stop := c.SteadyLoad(t, "/web")
	c.Run("fn", "update-container", "web", serving("second"))
	c.Get("/web").Expect(t, http.StatusOK, "second/")
	stoketest.Contains(t, c.Fail("fn", "update-container", "web", "--image=localhost/absent:1"), "cannot run image", "web-v2 is still serving")
	stop()

	c.Run("secret", "create", "db", "--from-literal=PASSWORD=hunter2")
	c.Run("fn", "update-container", "web", "--image", c.Image("node-env"), "--secret=db",
		serving("'+process.env.PASSWORD+require('fs').readFileSync('/secrets/"+c.Namespace+"/db/PASSWORD')+'"))
	c.Get("/web").Expect(t, http.StatusOK, "hunter2hunter2")

	stoketest.Contains(t, c.Run("fn", "describe", "web"), c.Image("node-env"))
	stoketest.Contains(t, c.Fail("fn", "get", "web"), "is a container function")
	c.Run("fn", "delete", "web")
	// The timeout leaves a busy cluster time to start the pod.
	stoketest.Contains(t, c.Fail("fn", "run-container", "deaf", "--image", c.Image("node-env"), "--port=81", "--timeout=40s"), "nothing accepts connections on port 81")
	c.Run("fn", "delete", "deaf")
	stoketest.Eventually(t, "the pods have gone", func() bool { return len(c.Pods("")) == 0 })
}

func TestOutputOutlastsItsPodAndItsFiles(t *testing.T) {
	c := startCluster(t)
	c.Create("brief.js", probe, "--onceonly")
	c.AwaitGone(instanceOf(t, c.Get("/brief?log=once")))
	c.AwaitOutput("once", "fn", "log", "brief")

	// The kubelet rotates a file at 10 MiB, and kubectl shows only the newest.
	c.Create("f.js", probe, "--concurrency=1")
	pod := instanceOf(t, c.Get("/f?log=before"))
	c.AwaitOutput("before", "fn", "log", "f")
	for range 2 {
		instanceOf(t, c.Get("/f?flood=1"))
	}
	stoketest.Eventually(t, "the file has been rotated", func() bool { return !strings.Contains(c.Kubectl("logs", pod, "--limit-bytes=100"), "before") })
	stoketest.Eventually(t, "later output is kept", func() bool {
		instanceOf(t, c.Get("/f?log=after"))
		return strings.Contains(c.Run("fn", "log", "f"), "after")
	})
}

func TestAPodThatIsEvictedAsItStartsFailsNoRequest(t *testing.T) {
	c := startCluster(t)
	c.Apply(manifest("Environment", "held", "poolsize: 0, runtime: {image: node-env, podspec: {containers: [], schedulingGates: [{name: test/held}]}}"))
	c.Create("f.js", answering("served"), "--env=held")
	answers := stoketest.InParallel(1, func(int) stoketest.Response { return c.Get("/f") })
	other := func(than string) (pod string) {
		stoketest.Eventually(t, "a pod is starting", func() bool {
			pod = strings.Join(c.Pods("environmentName=held"), " ")
			return pod != "" && pod != than && !strings.Contains(pod, " ")
		})
		return pod
	}
	first := other("")
	c.Terminate(first)
	c.Kubectl("patch", "pod", other(first), "--type=json", "--patch", `[{"op": "remove", "path": "/spec/schedulingGates"}]`)
	answers()[0].Expect(t, http.StatusOK, "served")
}
