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
)

// A Cluster is the Stoke that is installed in the kubeconfig's current context, in
// the namespace $STOKE_INSTALLATION or stoke.
type Cluster struct {
	*Platform
	Installation string
	// Inside is set if this process can reach Services and pods itself. If not,
	// ports are forwarded, and do not outlast the pods that they lead to.
	Inside bool

	shared bool // with other tests, by ShareCluster
	gates  func() (forPods, forTests string)
}

var reachableCluster = NewRequirement("kubectl with a cluster", "see CONTRIBUTING.md", "kubectl", "get", "--raw=/readyz")

// ShareCluster is [OnCluster] for a test that runs in parallel with others. The routes of all namespaces
// share one router, so the test gets a [Platform.Host]. It fails if it leaves a route in its namespace
// that could take another test's requests.
func ShareCluster(t *testing.T) *Cluster {
	t.Helper()
	t.Parallel()
	c := OnCluster(t)
	c.shared, c.Host = true, c.Namespace+".test"
	c.loadPause = 20 * time.Millisecond // without it, SteadyLoad takes the CPU from the pods that other tests wait for
	t.Cleanup(c.checkRoutesAreSeparate)
	return c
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

// OnCluster makes a namespace at the restricted Pod Security level, until the test ends.
// The test has the whole installation to itself, and must not be parallel.
func OnCluster(tb testing.TB) *Cluster {
	tb.Helper()
	Need(tb, reachableCluster)
	began := time.Now()
	c := &Cluster{Installation: cmp.Or(os.Getenv("STOKE_INSTALLATION"), "stoke")}
	c.Platform, c.gates = newPlatform(tb, c), sync.OnceValues(c.startGates)
	c.Namespace, c.CodeDir = c.NewNamespace("test"), "/userfunc"
	if conn, err := net.DialTimeout("tcp", "stoke-router."+c.Installation+":80", time.Second); err == nil {
		c.Inside = conn.Close() == nil
	}
	c.Router = c.reach(c.Installation, "service/stoke-router", "stoke-router."+c.Installation, 80)
	c.API = c.reach(c.Installation, "service/stoke-control", "stoke-control."+c.Installation, 8889)
	if token := knownToken.Load(); token != nil {
		c.connectWith(*token)
	} else {
		c.Reconnect()
	}
	tb.Cleanup(func() {
		if tb.Failed() {
			pods, _ := c.TryKubectl("", "get", "pods,functions,environments,httptriggers", "--output=wide")
			log, _ := c.TryKubectl("", "logs", "-n", c.Installation, "-l", "app.kubernetes.io/name=stoke", "--prefix", "--tail=20", "--since="+time.Since(began).String())
			tb.Logf("%s\n%s", pods, log)
		}
	})
	return c
}

// knownToken is the installation's token as it was last read. It saves each test a run of kubectl.
var knownToken atomic.Pointer[string]

// Reconnect reads the token again, which a new installation has changed.
func (c *Cluster) Reconnect() {
	token := c.Kubectl("get", "-n", c.Installation, "secret/stoke-keys", "-o", "go-template={{.data.token | base64decode}}")
	knownToken.Store(&token)
	c.connectWith(token)
}

func (c *Cluster) connectWith(token string) {
	c.Token = token
	c.variables = []string{"STOKE_SERVER=" + c.API, "STOKE_TOKEN=" + c.Token, "STOKE_NAMESPACE=" + c.Namespace}
	c.connect()
}

// OwnAddress returns the IP address at which pods reach this process. It needs [Cluster.Inside].
func (c *Cluster) OwnAddress() string {
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.API, "http://"))
	Must(c.tb, err)
	defer conn.Close()
	return conn.LocalAddr().(*net.TCPAddr).IP.String()
}

// reach returns a URL for a port of a Service or a pod, which is at host inside the cluster.
func (c *Cluster) reach(namespace, target, host string, port int) string {
	if c.Inside {
		return strings.TrimSuffix(fmt.Sprint("http://", host, ":", port), ":80")
	}
	cmd := exec.Command("kubectl", "port-forward", "-n", namespace, "--address=127.0.0.1", target, fmt.Sprint(":", port))
	out, err := cmd.StdoutPipe()
	Must(c.tb, err)
	Must(c.tb, cmd.Start())
	c.tb.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	first, _ := bufio.NewReader(out).ReadString('\n')
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(first)
	if address == "" {
		c.tb.Fatalf("kubectl could not forward a port to %s", target)
	}
	go func() { _, _ = io.Copy(io.Discard, out) }()
	return "http://" + address
}

// TryKubectl runs kubectl in the test's namespace, unless the arguments name
// another. It returns what a success prints, or all of a failure's output.
func (c *Cluster) TryKubectl(stdin string, args ...string) (output string, ok bool) {
	if !slices.Contains(args, "--all-namespaces") {
		args = append([]string{"--namespace=" + c.Namespace}, args...)
	}
	var stderr strings.Builder
	cmd := exec.Command("kubectl", args...)
	cmd.Env = append(os.Environ(), "GOGC=off") // kubectl ends in a moment, and needs less CPU if it collects no garbage
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return string(out) + stderr.String(), false
	}
	return strings.TrimSpace(string(out)), true
}

// Kubectl is TryKubectl for a command that must succeed.
func (c *Cluster) Kubectl(args ...string) string {
	c.tb.Helper()
	return c.pipe("", args...)
}

// KubectlApply applies YAML with kubectl.
func (c *Cluster) KubectlApply(yaml string, flags ...string) {
	c.tb.Helper()
	c.pipe(yaml, append([]string{"apply", "--filename=-"}, flags...)...)
}

func (c *Cluster) pipe(stdin string, args ...string) string {
	c.tb.Helper()
	output, ok := c.TryKubectl(stdin, args...)
	if !ok {
		c.tb.Fatalf("kubectl %s failed:\n%s", strings.Join(args, " "), output)
	}
	return output
}

// AwaitKubectl waits until kubectl prints a text.
func (c *Cluster) AwaitKubectl(text string, args ...string) {
	c.tb.Helper()
	Eventually(c.tb, fmt.Sprint("kubectl ", args, " prints ", text), func() bool {
		output, _ := c.TryKubectl("", args...)
		return strings.Contains(output, text)
	})
}

// AwaitEstablished waits until a CRD is served. `kubectl wait` fails on one that has no conditions yet.
func (c *Cluster) AwaitEstablished(crd string) {
	c.tb.Helper()
	c.AwaitKubectl("True", "get", "crd", crd, "-o", `jsonpath={.status.conditions[?(@.type=="Established")].status}`)
}

// Image returns that of a built-in runtime, such as node-env, as it was installed.
func (c *Cluster) Image(name string) string {
	c.tb.Helper()
	args := c.Kubectl("get", "-n", c.Installation, "deployment/stoke-control", "-o", "jsonpath={..args}")
	return regexp.MustCompile(name + `=([^,"]+)`).FindStringSubmatch(args)[1]
}

// namespaceYAML also has the default service account. Kubernetes adds that only after a moment, and admits no pod until then.
const namespaceYAML = `---
{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %[1]s}}
`

// NewNamespace makes a namespace until the test ends.
func (c *Cluster) NewNamespace(word string) string {
	c.tb.Helper()
	name := word + "-" + strings.ToLower(rand.Text()[:8])
	c.KubectlApply(fmt.Sprintf(namespaceYAML, name), "-n", name, "--server-side", "--validate=false")
	c.tb.Cleanup(func() {
		// Deleting a namespace is slow. The next test wants the paths now, and the cores that pods may be using.
		const contents = "canaryconfigs,functionaliases,httptriggers,timetriggers,messagequeuetriggers,kuberneteswatchtriggers,functions,packages,environments"
		c.Kubectl("delete", "-n", name, contents+",pods", "--all", "--grace-period=1", "--wait=false")
		if os.Getenv("STOKE_TEST_KEEP_NAMESPACES") == "" {
			c.Kubectl("delete", "namespace", name, "--wait=false")
		}
	})
	return name
}

// Terminate deletes an instance's pod.
func (c *Cluster) Terminate(instance string) { c.Kubectl("delete", "pod", instance, "--wait=false") }

// KillInstance deletes an instance's pod with no grace.
func (c *Cluster) KillInstance(instance string) {
	c.Kubectl("delete", "pod", instance, "--grace-period=0", "--force", "--wait=false")
}

// Pods names the pods of the test's namespace that a selector matches.
func (c *Cluster) Pods(selector string) []string {
	c.tb.Helper()
	return strings.Fields(c.Kubectl("get", "pods", "--selector="+selector, "-o", "jsonpath={.items[*].metadata.name}"))
}

// AwaitGone waits until instances' pods no longer exist, and Stoke knows it.
func (c *Cluster) AwaitGone(instances ...string) {
	c.tb.Helper()
	for _, instance := range instances {
		Eventually(c.tb, instance+" has gone", func() bool { return !slices.Contains(c.Names(""), instance) && !slices.Contains(c.Pods(""), instance) })
	}
}
