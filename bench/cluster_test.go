//go:build cluster

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"

	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	clusterSamples = 20
	// poll is how often a baseline looks whether its pod is there.
	poll = 10 * time.Millisecond
)

var imageOf = map[string]string{"node": "node-env", "python": "python-env", "go": "go-env"}

// A plainPods starts pods of a built-in image with no Stoke around them.
type plainPods struct {
	*stoketest.Cluster
	b   *testing.B
	api *kube.Cluster
	pod corev1.Pod
}

func insideCluster(b *testing.B, l language) plainPods {
	p := plainPods{Cluster: stoketest.OnCluster(b), b: b}
	if !p.Inside {
		b.Fatal("run this where it can reach pods: a forwarded port would be what it measures")
	}
	var err error
	p.api, err = kube.Connect("")
	stoketest.Must(b, err)
	stoketest.Must(b, json.Unmarshal(fmt.Appendf(nil, `{"metadata": {"generateName": "plain-", "labels": {"plain": ""}}, "spec": {
		"automountServiceAccountToken": false, "terminationGracePeriodSeconds": 1, "containers": [{"name": "runtime", "image": %q, "securityContext": {
		"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}}]}}`,
		p.Image(imageOf[l.name])), &p.pod))
	return p
}

// start returns how long n pods, started at once, take to give their first answers.
func (p plainPods) start(n int) time.Duration {
	began := time.Now()
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			var pod corev1.Pod
			err := p.api.Call(p.b.Context(), http.MethodPost, kube.Pods.Path(p.Namespace), p.pod, &pod)
			for ; err == nil && time.Since(began) < time.Minute; time.Sleep(poll) {
				if pod.Status.PodIP == "" {
					err = p.api.Get(p.b.Context(), kube.Pods.Path(p.Namespace, pod.Name), nil, &pod)
				} else if fetch(newConnections, "http://"+pod.Status.PodIP+":8888/healthz", "") == nil {
					return
				}
			}
			p.b.Errorf("a plain pod did not answer (error: %v)", err)
		})
	}
	wg.Wait()
	defer p.Kubectl("delete", "pods", "--selector=plain")
	return time.Since(began)
}

// BenchmarkClusterColdStart compares the first request to a function, from a full
// pool, with starting a pod of the same image and getting an answer from it.
func BenchmarkClusterColdStart(b *testing.B) {
	for _, l := range interpreted {
		b.Run(l.name, func(b *testing.B) {
			c := insideCluster(b, l)
			var pooled, fresh []time.Duration
			for i := range clusterSamples {
				name, greeting := fmt.Sprint("f", i), fmt.Sprint("hello ", i)
				c.Create(name+l.extension, l.hello(greeting))
				c.AwaitWarm(l.name, 3)
				began := time.Now()
				stoketest.Must(b, fetch(newConnections, c.Router+"/"+name, greeting))
				pooled = append(pooled, time.Since(began))
			}
			// Apart from the above, so that neither kind of pod starts or stops during the other's turn.
			c.AwaitWarm(l.name, 3)
			for range clusterSamples {
				fresh = append(fresh, c.start(1))
			}
			figures(b, milliseconds(pooled, 50), "cold-ms", milliseconds(fresh, 50), "pod-ms")
			atMost(b, 1.0/50, milliseconds(pooled, 50)/milliseconds(fresh, 50), "cold/pod")
		})
	}
}

// BenchmarkClusterBurst calls ten cold functions at once, on a pool of three. The
// baseline starts the seven pods that the pool lacks. Then it weighs the functions'
// pods, and Stoke's own.
func BenchmarkClusterBurst(b *testing.B) {
	const functions, pool = 10, 3
	l := node
	c := insideCluster(b, l)
	for i := range functions {
		c.Create(fmt.Sprint("f", i, l.extension), l.hello(fmt.Sprint("hello ", i)))
	}
	c.AwaitWarm(l.name, pool)
	baseline := c.start(functions - pool)
	began := time.Now()
	for _, answer := range stoketest.InParallel(functions, func(i int) stoketest.Response { return c.Get(fmt.Sprint("/f", i)) })() {
		answer.Expect(b, http.StatusOK, "hello")
	}
	slowest := time.Since(began)
	figures(b, slowest.Seconds(), "slowest-s", baseline.Seconds(), "pods-s")
	atMost(b, 1.2, slowest.Seconds()/baseline.Seconds(), "slowest/pods")

	stoketest.Eventually(b, "the pods are labelled", func() bool { return len(c.Pods(kube.FunctionLabel)) == functions })
	const uids = "--output=jsonpath={.items[*].metadata.uid}"
	b.ReportMetric(pss(b, c.Kubectl("get", "pods", "--selector", kube.FunctionLabel, uids))/functions, "function-MiB")
	b.ReportMetric(pss(b, c.Kubectl("get", "pods", "-n", c.Installation, uids)), "platform-MiB")
}

// BenchmarkClusterWarm compares the routers with an nginx in a pod, behind a Service too, that proxies to the same instance.
// $STOKE_BENCH_NGINX_IMAGE names an image that has nginx and sh.
func BenchmarkClusterWarm(b *testing.B) {
	c := insideCluster(b, golang)
	c.Deploy("hello", stoketest.File(b, "hello.go", golang.hello("hello")), "--concurrency=1")
	stoketest.Must(b, fetch(c.HTTP, c.Router+"/hello", "hello"))
	c.AwaitWarm(golang.name, 3)
	address := func(kind, name, field string) string {
		return c.Kubectl("get", kind, name, "-o", "jsonpath={"+field+"}") + ":8888"
	}

	config := nginxConfig("8888", address("pod", c.Names("hello")[0], ".status.podIP"))
	c.Kubectl("label", "namespace", c.Namespace, "--overwrite", "pod-security.kubernetes.io/enforce=baseline")
	c.Kubectl("run", "nginx", "--image", cmp.Or(os.Getenv("STOKE_BENCH_NGINX_IMAGE"), "nginx"), "--port=8888", "--expose", "--env=CONFIG="+config, "--command", "--",
		"sh", "-c", `echo "$CONFIG" >/tmp/nginx.conf && exec nginx -e stderr -p /tmp -c /tmp/nginx.conf`)
	reportWarm(b, 0.7, compare(b, c.Router+"/hello", "http://"+address("service", "nginx", ".spec.clusterIP")+"/"))
}

// pss adds up, in MiB, the processes of some pods that run on this machine.
func pss(b *testing.B, uids string) float64 {
	processes, err := procfs.AllProcs()
	stoketest.Must(b, err)
	var total uint64
	for _, p := range processes {
		groups, _ := os.ReadFile(filepath.Join("/proc", fmt.Sprint(p.PID), "cgroup"))
		inPod := func(uid string) bool { return strings.Contains(strings.ReplaceAll(string(groups), "_", "-"), uid) }
		if slices.ContainsFunc(strings.Fields(uids), inPod) {
			memory, err := p.ProcSMapsRollup()
			stoketest.Must(b, err)
			total += memory.Pss
		}
	}
	if total == 0 {
		b.Log("memory is not measured: the pods run on other machines")
	}
	return float64(total) / mebibyte
}
