package stoketest

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A Cluster is the Stoke installation in the kubeconfig's current context, with a namespace for one test.
type Cluster struct {
	*Platform
	// Installation is the namespace that Stoke is installed in: $STOKE_INSTALLATION, or else "stoke".
	Installation string
	// CanReachPods is true if this process can connect directly to Services and pods. Otherwise connections
	// go through forwarded ports, and a forwarded port stops working when its pod ends.
	CanReachPods bool

	isShared bool // true if other tests use the cluster at the same time
	// gates starts the pod that serves gates, on its first call, and returns the URLs of that pod.
	gates func() (forPods, forTests string)
}

var reachableCluster = NewRequirement("kubectl with a cluster", "see CONTRIBUTING.md", "kubectl", "get", "--raw=/readyz")

// ShareCluster is like [OnCluster], but makes the test parallel. The routes of all namespaces share one router,
// so the test gets a [Platform.Host]. The test fails if it leaves a route that could take another test's requests.
func ShareCluster(t *testing.T) *Cluster {
	t.Helper()
	t.Parallel()
	cluster := OnCluster(t)
	cluster.isShared = true
	cluster.Host = cluster.Namespace + ".test"
	// Without a pause, SteadyLoad would take the CPU from the pods that other tests are waiting for.
	cluster.loadPause = 20 * time.Millisecond
	t.Cleanup(cluster.checkRoutesAreSeparate)
	return cluster
}

func (c *Cluster) checkRoutesAreSeparate() {
	routes, err := c.Client.HTTPTriggers(c.Namespace).List(context.Background(), client.ListOptions{})
	Must(c.tb, err)
	for _, route := range routes.Items {
		path := cmp.Or(route.Spec.Prefix, route.Spec.RelativeURL)
		if route.Spec.Host != c.Host && !strings.HasPrefix(path, "/"+c.Namespace+"/") {
			c.tb.Errorf("route %s could take the requests of other tests: give it the test's host, or a path below /%s/", route.Name, c.Namespace)
		}
	}
}

// OnCluster creates a namespace at the restricted Pod Security level, which lasts until the test ends.
// The test has the whole installation to itself, and must not be parallel.
func OnCluster(tb testing.TB) *Cluster {
	tb.Helper()
	Need(tb, reachableCluster)
	began := time.Now()
	cluster := &Cluster{Installation: cmp.Or(os.Getenv("STOKE_INSTALLATION"), "stoke")}
	cluster.Platform = newPlatform(tb, cluster)
	cluster.gates = sync.OnceValues(cluster.startGates)
	cluster.Namespace = cluster.NewNamespace("test")
	cluster.CodeDir = "/userfunc"
	cluster.CanReachPods = canDial("stoke-router." + cluster.Installation + ":80")
	cluster.Router = cluster.urlFor(cluster.Installation, "service/stoke-router", "stoke-router."+cluster.Installation, 80)
	cluster.API = cluster.urlFor(cluster.Installation, "service/stoke-control", "stoke-control."+cluster.Installation, 8889)
	if token := knownToken.Load(); token != nil {
		cluster.connectWith(*token)
	} else {
		cluster.Reconnect()
	}
	tb.Cleanup(func() {
		if tb.Failed() {
			cluster.logState(began)
		}
	})
	return cluster
}

// canDial reports whether a TCP connection to address succeeds within a second.
func canDial(address string) bool {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return false
	}
	return conn.Close() == nil
}

// logState logs the objects in the test's namespace, and the last lines that Stoke's pods have logged since the given time.
func (c *Cluster) logState(since time.Time) {
	objects, _ := c.TryKubectl("", "get", "pods,functions,environments,httptriggers", "--output=wide")
	log, _ := c.TryKubectl("", "logs", "-n", c.Installation, "-l", "app.kubernetes.io/name=stoke", "--prefix", "--tail=20", "--since="+time.Since(since).String())
	c.tb.Logf("%s\n%s", objects, log)
}

// knownToken caches the installation's API token, so that each test need not run kubectl to read it.
var knownToken atomic.Pointer[string]

// Reconnect reads the API token again and creates a new client. Call it after a reinstallation, which changes the token.
func (c *Cluster) Reconnect() {
	token := c.Kubectl("get", "-n", c.Installation, "secret/stoke-keys", "-o", "go-template={{.data.token | base64decode}}")
	knownToken.Store(&token)
	c.connectWith(token)
}

func (c *Cluster) connectWith(token string) {
	c.Token = token
	c.connectionEnv = []string{"STOKE_SERVER=" + c.API, "STOKE_TOKEN=" + c.Token, "STOKE_NAMESPACE=" + c.Namespace}
	c.connect()
}

// OwnAddress returns the IP address at which pods reach this process. It needs [Cluster.CanReachPods].
func (c *Cluster) OwnAddress() string {
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.API, "http://"))
	Must(c.tb, err)
	defer conn.Close()
	return conn.LocalAddr().(*net.TCPAddr).IP.String()
}

// urlFor returns a URL at which this process can reach a port of a Service or a pod.
// target is kubectl's name for that object, and host is its address inside the cluster.
func (c *Cluster) urlFor(namespace, target, host string, port int) string {
	if c.CanReachPods {
		return strings.TrimSuffix(fmt.Sprint("http://", host, ":", port), ":80")
	}
	cmd := exec.Command("kubectl", "port-forward", "-n", namespace, "--address=127.0.0.1", target, fmt.Sprint(":", port))
	out, err := cmd.StdoutPipe()
	Must(c.tb, err)
	Must(c.tb, cmd.Start())
	c.tb.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	firstLine, _ := bufio.NewReader(out).ReadString('\n')
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(firstLine)
	if address == "" {
		c.tb.Fatalf("kubectl could not forward a port to %s", target)
	}
	go func() { _, _ = io.Copy(io.Discard, out) }()
	return "http://" + address
}

// TryKubectl runs kubectl in the test's namespace, unless the arguments name another namespace.
// If kubectl succeeds, output is its stdout, trimmed. If kubectl fails, output is its stdout and stderr.
func (c *Cluster) TryKubectl(stdin string, args ...string) (output string, ok bool) {
	if !slices.Contains(args, "--all-namespaces") {
		args = append([]string{"--namespace=" + c.Namespace}, args...)
	}
	var stderr strings.Builder
	cmd := exec.Command("kubectl", args...)
	cmd.Env = append(os.Environ(), "GOGC=off") // kubectl is short-lived, so it uses less CPU with the garbage collector off.
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return string(out) + stderr.String(), false
	}
	return strings.TrimSpace(string(out)), true
}

// Kubectl is like [Cluster.TryKubectl], but ends the test if kubectl fails.
func (c *Cluster) Kubectl(args ...string) string {
	c.tb.Helper()
	return c.mustKubectl("", args...)
}

// KubectlApply applies YAML with kubectl.
func (c *Cluster) KubectlApply(yaml string, flags ...string) {
	c.tb.Helper()
	c.mustKubectl(yaml, append([]string{"apply", "--filename=-"}, flags...)...)
}

func (c *Cluster) mustKubectl(stdin string, args ...string) string {
	c.tb.Helper()
	output, ok := c.TryKubectl(stdin, args...)
	if !ok {
		c.tb.Fatalf("kubectl %s failed:\n%s", strings.Join(args, " "), output)
	}
	return output
}

// AwaitKubectl runs kubectl repeatedly until its output contains text.
func (c *Cluster) AwaitKubectl(text string, args ...string) {
	c.tb.Helper()
	Eventually(c.tb, fmt.Sprint("kubectl ", args, " prints ", text), func() bool {
		output, _ := c.TryKubectl("", args...)
		return strings.Contains(output, text)
	})
}

// AwaitEstablished waits until the API server serves a CRD.
// It does not use `kubectl wait`, which fails on a CRD that has no conditions yet.
func (c *Cluster) AwaitEstablished(crd string) {
	c.tb.Helper()
	c.AwaitKubectl("True", "get", "crd", crd, "-o", `jsonpath={.status.conditions[?(@.type=="Established")].status}`)
}

// Image returns the image that the installation uses for a built-in runtime, such as node-env.
func (c *Cluster) Image(name string) string {
	c.tb.Helper()
	args := c.Kubectl("get", "-n", c.Installation, "deployment/stoke-control", "-o", "jsonpath={..args}")
	return regexp.MustCompile(name + `=([^,"]+)`).FindStringSubmatch(args)[1]
}

// namespaceYAML defines a namespace and its default service account.
// Kubernetes would add that account only after a delay, and admits no pod until the account exists.
const namespaceYAML = `---
{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %[1]s}}
`

// NewNamespace creates a namespace whose name begins with prefix, and cleans it up when the test ends.
func (c *Cluster) NewNamespace(prefix string) string {
	c.tb.Helper()
	name := prefix + "-" + strings.ToLower(rand.Text()[:8])
	c.KubectlApply(fmt.Sprintf(namespaceYAML, name), "-n", name, "--server-side", "--validate=false")
	c.tb.Cleanup(func() {
		// Deleting a namespace is slow, so its contents are deleted first.
		// That frees the routes' paths, and the CPU that the pods use, for the next test.
		var contents []string
		for _, k := range slices.Backward(kind.All) {
			if !k.IsCore() && !k.ServerMade {
				contents = append(contents, k.Plural)
			}
		}
		c.Kubectl("delete", "-n", name, strings.Join(contents, ",")+",pods", "--all", "--grace-period=1", "--wait=false")
		if os.Getenv("STOKE_TEST_KEEP_NAMESPACES") == "" {
			c.Kubectl("delete", "namespace", name, "--wait=false")
		}
	})
	return name
}

// Terminate deletes an instance's pod.
func (c *Cluster) Terminate(instance string) { c.Kubectl("delete", "pod", instance, "--wait=false") }

// KillInstance deletes an instance's pod with no grace period.
func (c *Cluster) KillInstance(instance string) {
	c.Kubectl("delete", "pod", instance, "--grace-period=0", "--force", "--wait=false")
}

// Pods returns the names of the pods in the test's namespace that match a label selector.
func (c *Cluster) Pods(selector string) []string {
	c.tb.Helper()
	return strings.Fields(c.Kubectl("get", "pods", "--selector="+selector, "-o", "jsonpath={.items[*].metadata.name}"))
}

// AwaitGone waits until the instances' pods no longer exist, and Stoke no longer lists the instances.
func (c *Cluster) AwaitGone(instances ...string) {
	c.tb.Helper()
	for _, instance := range instances {
		Eventually(c.tb, instance+" has gone", func() bool {
			return !slices.Contains(c.InstanceNames(""), instance) && !slices.Contains(c.Pods(""), instance)
		})
	}
}
