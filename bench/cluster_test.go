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
	// podPollInterval is how often the baseline checks whether its pod has started.
	podPollInterval = 10 * time.Millisecond
)

var imageByLanguage = map[string]string{"node": "node-env", "python": "python-env", "go": "go-env"}

// plainPods starts pods of a built-in image directly, without Stoke, as a baseline.
type plainPods struct {
	*stoketest.Cluster
	b   *testing.B
	api *kube.Cluster
	pod corev1.Pod
}

func newPlainPods(b *testing.B, lang language) plainPods {
	pods := plainPods{Cluster: stoketest.OnCluster(b), b: b}
	if !pods.CanReachPods {
		b.Fatal("run this where it can reach pods: a forwarded port would be what it measures")
	}
	var err error
	pods.api, err = kube.Connect("")
	stoketest.Must(b, err)
	stoketest.Must(b, json.Unmarshal(fmt.Appendf(nil, `{"metadata": {"generateName": "plain-", "labels": {"plain": ""}}, "spec": {
		"automountServiceAccountToken": false, "terminationGracePeriodSeconds": 1, "containers": [{"name": "runtime", "image": %q, "securityContext": {
		"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}}]}}`,
		pods.Image(imageByLanguage[lang.name])), &pods.pod))
	return pods
}

// start creates n pods at once, and returns how long it took until all of them responded. It then deletes the pods.
func (p plainPods) start(n int) time.Duration {
	began := time.Now()
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			var pod corev1.Pod
			err := p.api.Call(p.b.Context(), http.MethodPost, kube.Pods.Path(p.Namespace), p.pod, &pod)
			for err == nil && time.Since(began) < time.Minute {
				if pod.Status.PodIP == "" {
					err = p.api.Get(p.b.Context(), kube.Pods.Path(p.Namespace, pod.Name), nil, &pod)
				} else if fetch(noKeepAliveClient, "http://"+pod.Status.PodIP+":8888/healthz", "") == nil {
					return
				}
				time.Sleep(podPollInterval)
			}
			p.b.Errorf("a plain pod did not answer (error: %v)", err)
		})
	}
	wg.Wait()
	defer p.Kubectl("delete", "pods", "--selector=plain")
	return time.Since(began)
}

// BenchmarkClusterColdStart times the first request to a function when the pool is full.
// The baseline is starting a pod of the same image and getting a response from that pod.
func BenchmarkClusterColdStart(b *testing.B) {
	for _, lang := range interpreted {
		b.Run(lang.name, func(b *testing.B) {
			cluster := newPlainPods(b, lang)
			var pooled, fresh []time.Duration
			for i := range clusterSamples {
				name := fmt.Sprint("f", i)
				greeting := fmt.Sprint("hello ", i)
				cluster.Create(name+lang.extension, lang.hello(greeting))
				cluster.AwaitWarm(lang.name, 3)
				began := time.Now()
				stoketest.Must(b, fetch(noKeepAliveClient, cluster.Router+"/"+name, greeting))
				pooled = append(pooled, time.Since(began))
			}
			// The baseline has a separate loop, so that no plain pod starts or stops while a cold start is timed, or the reverse.
			cluster.AwaitWarm(lang.name, 3)
			for range clusterSamples {
				fresh = append(fresh, cluster.start(1))
			}
			reportMetrics(b, percentileMS(pooled, 50), "cold-ms", percentileMS(fresh, 50), "pod-ms")
			reportAtMost(b, 1.0/50, percentileMS(pooled, 50)/percentileMS(fresh, 50), "cold/pod")
		})
	}
}

// BenchmarkClusterBurst calls ten cold functions at once, on a pool of three.
// The baseline starts the seven pods that the pool lacks.
// The benchmark also reports the memory of the functions' pods and of Stoke's pods.
func BenchmarkClusterBurst(b *testing.B) {
	const functions, pool = 10, 3
	lang := node
	cluster := newPlainPods(b, lang)
	for i := range functions {
		cluster.Create(fmt.Sprint("f", i, lang.extension), lang.hello(fmt.Sprint("hello ", i)))
	}
	cluster.AwaitWarm(lang.name, pool)
	baseline := cluster.start(functions - pool)
	began := time.Now()
	for _, answer := range stoketest.InParallel(functions, func(i int) stoketest.Response { return cluster.Get(fmt.Sprint("/f", i)) })() {
		answer.Expect(b, http.StatusOK, "hello")
	}
	slowest := time.Since(began)
	reportMetrics(b, slowest.Seconds(), "slowest-s", baseline.Seconds(), "pods-s")
	reportAtMost(b, 1.2, slowest.Seconds()/baseline.Seconds(), "slowest/pods")

	stoketest.Eventually(b, "the pods are labelled", func() bool { return len(cluster.Pods(kube.FunctionLabel)) == functions })
	const uids = "--output=jsonpath={.items[*].metadata.uid}"
	b.ReportMetric(podsPSS(b, cluster.Kubectl("get", "pods", "--selector", kube.FunctionLabel, uids))/functions, "function-MiB")
	b.ReportMetric(podsPSS(b, cluster.Kubectl("get", "pods", "-n", cluster.Installation, uids)), "platform-MiB")
}

// BenchmarkClusterWarm compares Stoke's routers with an nginx pod that proxies to the same instance. Both are behind a Service.
// $STOKE_BENCH_NGINX_IMAGE names an image that has nginx and sh.
func BenchmarkClusterWarm(b *testing.B) {
	cluster := newPlainPods(b, golang)
	cluster.Deploy("hello", stoketest.File(b, "hello.go", golang.hello("hello")), "--concurrency=1")
	stoketest.Must(b, fetch(cluster.HTTP, cluster.Router+"/hello", "hello"))
	cluster.AwaitWarm(golang.name, 3)
	address := func(kind, name, field string) string {
		return cluster.Kubectl("get", kind, name, "-o", "jsonpath={"+field+"}") + ":8888"
	}

	config := nginxConfig("8888", address("pod", cluster.InstanceNames("hello")[0], ".status.podIP"))
	cluster.Kubectl("label", "namespace", cluster.Namespace, "--overwrite", "pod-security.kubernetes.io/enforce=baseline")
	cluster.Kubectl("run", "nginx", "--image", cmp.Or(os.Getenv("STOKE_BENCH_NGINX_IMAGE"), "nginx"), "--port=8888", "--expose", "--env=CONFIG="+config, "--command", "--",
		"sh", "-c", `echo "$CONFIG" >/tmp/nginx.conf && exec nginx -e stderr -p /tmp -c /tmp/nginx.conf`)
	reportWarm(b, 0.8, compareThroughput(b, cluster.Router+"/hello", "http://"+address("service", "nginx", ".spec.clusterIP")+"/"))
}

// podsPSS returns the total proportional set size, in MiB, of the processes in some pods on this machine.
// uids holds the pods' UIDs, separated by spaces.
func podsPSS(b *testing.B, uids string) float64 {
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
