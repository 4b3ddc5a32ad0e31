//go:build cluster && disposable

package test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/events/broker/brokertest"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/blob/s3/s3test"
)

func TestDisposableWarmRequestsSurviveRestartsAndUpgrades(t *testing.T) {
	skipIfShort(t)
	i := takeOver(t)
	i.Run("deploy", stoketest.File(t, "f.js", probe), "--url=/f", "--concurrency=1")
	pod := instanceOf(t, i.Get("/f"))
	for _, upset := range []struct {
		name string
		do   func()
	}{
		{"a rolling restart of the routers", func() { i.own("rollout", "restart", "deployment/stoke-router") }},
		{"a kill of the control pod", func() { i.own("delete", "pod", i.podsOf("control")[0], "--grace-period=0", "--force") }},
		{"an upgrade that replaces every pod of Stoke's", func() { i.upgrade("--set", "flags={--retries=4}") }},
	} {
		t.Run(upset.name, func(t *testing.T) {
			stop := i.SteadyLoad(t, "/f")
			upset.do()
			i.awaitSettled()
			stop()
			if now := instanceOf(t, i.Get("/f")); now != pod {
				t.Errorf("%s was replaced by %s", pod, now)
			}
		})
	}

	t.Run("an upgrade that changes functions' pods", func(t *testing.T) {
		// The quota keeps the replacement from starting, and the old pod serves on.
		i.Kubectl("create", "quota", "full", "--hard=pods=0")
		i.AwaitKubectl("pods", "get", "quota/full", "-o", "jsonpath={.status.used}")
		stop := i.SteadyLoad(t, "/f")
		i.upgrade("--set", "functions.fetcherResources.requests.memory=9Mi")
		i.AwaitKubectl("exceeded quota", readiness("environment/node")...)
		i.Get("/f").Expect(t, http.StatusOK, pod)
		i.Kubectl("delete", "quota/full")
		i.AwaitGone(pod)
		stop()
	})
}

func TestDisposableWhileControlIsAwayAndAfter(t *testing.T) {
	skipIfShort(t)
	i := takeOver(t)
	i.Run("secret", "create", "same", "--from-literal=A=1")
	i.Run("deploy", stoketest.File(t, "kept.js", probe), "--url=/kept", "--concurrency=1", "--secret=same")
	i.Run("secret", "create", "rotated", "--from-literal=PASSWORD=old")
	i.Run("deploy", stoketest.File(t, "guarded.js", reader), "--url=/guarded", "--env-from=secret/rotated", "--require-token")
	_, secret := i.NewToken("--call-only")
	guarded := func() stoketest.Response { return i.Get("/guarded", "Authorization: Bearer "+secret) }
	i.Create("dropped.js", probe)
	i.Create("cold.js", probe)
	kept, g := instanceOf(t, i.Get("/kept?log=before")), i.NewGate(t)
	held := g.Hold("/dropped", 1)
	dropped := i.Names("dropped")[0]
	i.AwaitWarm("node", 3)
	warm := i.Names("")

	var queued func() []stoketest.Response
	i.withoutControl(func() {
		for range 10 {
			i.Get("/kept?log=meanwhile", "Connection: close").Expect(t, http.StatusOK, kept)
		}
		queued = stoketest.InParallel(1, func(int) stoketest.Response { return i.Get("/cold") })
		guarded().Expect(t, http.StatusOK, "old")
		i.Kubectl("patch", "secret/rotated", `--patch={"stringData": {"PASSWORD": "new"}}`)
		i.Kubectl("delete", "function/dropped")
		for name, installation := range map[string]string{"orphan": i.Installation, "foreign": "another"} {
			i.Kubectl("run", name, "--image", i.Image("node-env"), "--labels=environmentName=node,stoke/installation="+installation,
				`--overrides={"spec": {"schedulingGates": [{"name": "never"}], "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, `+
					`"containers": [{"name": "c", "image": "none", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}`)
		}
		cmd := i.Command("check", "--kube-context", i.Kubectl("config", "current-context"))
		report, err := cmd.Output()
		if !regexp.MustCompile(`control pods +FAILED`).Match(report) || err == nil {
			t.Errorf("stoke check said:\n%s", report)
		}
	})

	if cold := instanceOf(t, queued()[0]); !slices.Contains(warm, cold) {
		t.Errorf("%s answered, and not one of the pool that was left: %v", cold, warm)
	}
	i.Get("/kept").Expect(t, http.StatusOK, kept)
	guarded().Expect(t, http.StatusOK, `"new"`)
	i.AwaitGone("orphan")
	if !slices.Contains(i.Pods(""), "foreign") {
		t.Error("another installation's pod was deleted")
	}
	g.Open()
	held()[0].Expect(t, http.StatusOK, dropped)
	i.AwaitGone(dropped)

	t.Run("output is kept once, through a restart of the collectors too", func(t *testing.T) {
		i.own("delete", "pods", "-l", "app.kubernetes.io/component=collector")
		instanceOf(t, i.Get("/kept?log=after"))
		i.AwaitOutput("after", "fn", "log", "kept")
		if log, want := logOf(i.Platform, "kept"), "before\n"+strings.Repeat("meanwhile\n", 10)+"after"; log != want {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestDisposableDrainingANodeFailsNoRequest(t *testing.T) {
	skipIfShort(t)
	i := takeOver(t)
	i.Run("deploy", stoketest.File(t, "f.js", probe), "--url=/f", "--concurrency=1")
	node := podOf(t, i.Cluster, instanceOf(t, i.Get("/f"))).Spec.NodeName
	stop := i.SteadyLoad(t, "/f")
	defer i.Kubectl("uncordon", node)
	i.Kubectl("drain", node, "--force", "--delete-emptydir-data", "--ignore-daemonsets", "--timeout=3m") // --force is for an earlier test's pod that is still ending
	i.awaitSettled()
	stop()
	if podOf(t, i.Cluster, instanceOf(t, i.Get("/f"))).Spec.NodeName == node {
		t.Error("the function still runs on the node")
	}
}

// counting answers a plain request with the events that it has had. It can fail their first attempts.
const counting = `
const seen = [];
module.exports = async ({ request: { headers, query } }) => {
	const id = headers['x-fission-invocation-id'], attempt = headers['x-fission-invocation-attempt'];
	if (id) seen.push(id + ' ' + attempt);
	return { status: query.fail && attempt === '1' ? 500 : 200, body: seen.join() };
};`

func TestDisposableEventsWaitWhileControlIsAway(t *testing.T) {
	skipIfShort(t)
	i := takeOver(t)
	i.upgrade("--set", "watches.resources={services,resourcequotas}")
	i.Create("f.js", receiver)
	i.Deploy("later", stoketest.File(t, "f.js", counting), "--concurrency=1", "--async-retry-backoff=10s")
	i.Kubectl("create", "quota", "old", "--hard=services=9")
	i.Run("watch", "create", "quotas", "--function=f", "--type=quota")
	i.Kubectl("delete", "quota/old")
	stoketest.Contains(t, changes(deliveries(t, i.Platform, "f", 1)), " old")
	i.Run("watch", "delete", "quotas")

	i.Create("g.js", receiver)
	i.KubectlApply(service("kept", "web") + service("dropped", "web"))
	i.Run("watch", "create", "services", "--function=g", "--type=svc")
	id := callLater(t, i.Platform, "/later?fail=1", "")
	i.withoutControl(func() {
		i.Kubectl("delete", "service/dropped")
		i.KubectlApply(service("new", "web"))
	})
	stoketest.Equal(t, "the changes", changes(deliveries(t, i.Platform, "g", 2)), "DELETED dropped, ADDED new")
	stoketest.Eventually(t, "the call has had its second attempt", func() bool { return strings.Contains(i.Get("/later").Body, id+" 2") })
}

func TestDisposableControlIsReplicatedWithS3AndNATS(t *testing.T) {
	skipIfShort(t)
	i := takeOver(t)
	host := i.OwnAddress()
	bucket, queue := s3test.Start(t, host), brokertest.StartNATS(t, host)
	i.own("create", "secret", "generic", "stoke-s3", "--from-literal=AWS_ACCESS_KEY_ID="+bucket.AccessKey, "--from-literal=AWS_SECRET_ACCESS_KEY="+bucket.SecretKey)
	defer i.own("delete", "secret", "stoke-s3")
	defer i.upgrade()
	i.upgrade("--set", "control.replicas=2,archives.grace=8s,archives.s3.credentialsSecret=stoke-s3,archives.s3.url="+bucket.URL+",queue.url="+queue.URL)

	leader := func() string {
		pod, _, _ := strings.Cut(i.own("get", "lease/stoke", "-o", "jsonpath={.spec.holderIdentity}"), "_")
		return pod
	}
	i.Run("deploy", stoketest.File(t, "warm.js", probe), "--url=/warm")
	unused := i.Run("archive", "upload", stoketest.File(t, "unused", "nothing refers to this"))
	i.Deploy("tick", stoketest.File(t, "f.js", counting), "--cron=@every 1s", "--concurrency=1")
	i.Deploy("later", stoketest.File(t, "f.js", counting), "--concurrency=1", "--async-retry-backoff=10s", "--minscale=1")
	for _, end := range [][]string{{"--wait=false"}, {"--grace-period=0", "--force"}} {
		name := fmt.Sprint("cold", len(end))
		i.Create(name+".js", answering(name)+"//"+strings.Repeat("x", 1<<20))
		stop, first := i.SteadyLoad(t, "/warm"), leader()
		id := callLater(t, i.Platform, "/later?fail=1", "")
		i.own(append([]string{"delete", "pod", first}, end...)...)
		stoketest.Eventually(t, "another pod leads", func() bool { return leader() != first && leader() != "" })
		i.Get("/"+name).Expect(t, http.StatusOK, name)
		i.awaitSettled()
		stop()

		stoketest.Eventually(t, "the call has had its second attempt", func() bool { return strings.Contains(i.Get("/later").Body, id+" 2") })
		before := i.Get("/tick").Body
		stoketest.Eventually(t, "the timer goes on", func() bool { return len(i.Get("/tick").Body) > len(before) })
		// Only a kill can repeat a firing, which it does if that was in flight.
		firings := strings.Split(i.Get("/tick").Body, ",")
		if repeats := len(firings) - len(slices.Compact(slices.Sorted(slices.Values(firings)))); repeats >= len(end) {
			t.Errorf("the firings were %v", firings)
		}
	}

	stoketest.Eventually(t, "the unused archive has gone", func() bool { return !strings.Contains(i.Run("archive", "list"), unused) })
	stoketest.Contains(t, i.Run("fn", "get", "cold1"), "cold1")
}
