package stoketest

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

// A Gate is an HTTP endpoint that blocks every request until Open is called.
// A test has a function fetch the gate's URL in order to keep that function busy.
type Gate struct {
	URL  string
	Open func()

	tb       testing.TB
	platform *Platform
	arrived  func() int
}

// Await waits until at least n requests have arrived at the gate.
func (g *Gate) Await(n int) {
	g.tb.Helper()
	Eventually(g.tb, fmt.Sprint(n, " requests are at the gate"), func() bool { return g.arrived() >= n })
}

// Hold sends n requests to a function's path, with the gate's URL in the query parameter gate.
// It returns once all n are blocked at the gate. answers waits for their responses.
func (g *Gate) Hold(path string, n int) (answers func() []Response) {
	g.tb.Helper()
	before := g.arrived()
	answers = InParallel(n, func(int) Response { return g.platform.Get(path + "?gate=" + g.URL) })
	g.Await(before + n)
	return answers
}

// NewGate returns a gate that the test's process serves on loopback.
func (s *Server) NewGate(tb testing.TB) *Gate { return listenAsGate(tb, s.Platform, "127.0.0.1") }

// listenAsGate returns a gate that this process serves, at an IP address of this machine.
func listenAsGate(tb testing.TB, platform *Platform, address string) *Gate {
	var arrived atomic.Int32
	opened := make(chan struct{})
	url := Serve(tb, address, func(http.ResponseWriter, *http.Request) {
		arrived.Add(1)
		<-opened
	})
	gate := &Gate{
		URL:      url,
		Open:     sync.OnceFunc(func() { close(opened) }),
		tb:       tb,
		platform: platform,
		arrived:  func() int { return int(arrived.Load()) },
	}
	tb.Cleanup(gate.Open)
	return gate
}

// gatesPod is a pod that serves any number of gates.
// It is a plain pod, not a function, so that it keeps working whatever a test does to Stoke.
const gatesPod = `
apiVersion: v1
kind: Pod
metadata: {name: gates}
spec:
  containers:
    - name: gates
      image: %s
      securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
      readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
      command:
        - node
        - -e
        - |
          const gates = {};
          require('http').createServer((request, response) => {
            const [, id, verb] = request.url.split('/');
            const gate = (gates[id] ??= { held: [] });
            if (verb === 'count') return response.end(String(gate.held.length));
            gate.open ||= verb === 'open';
            gate.held.push(response);
            if (gate.open) for (const held of gate.held) held.end();
          }).listen(8080);
`

// startGates starts [gatesPod], and returns the URLs at which other pods and the test can reach it.
func (c *Cluster) startGates() (forPods, forTests string) {
	c.KubectlApply(fmt.Sprintf(gatesPod, c.Image("node-env")))
	c.Kubectl("wait", "pod/gates", "--for=condition=Ready", "--timeout="+waitTimeout.String())
	ip := c.Kubectl("get", "pod/gates", "-o", "jsonpath={.status.podIP}")
	return "http://" + net.JoinHostPort(ip, "8080"), c.urlFor(c.Namespace, "pod/gates", ip, 8080)
}

// NewGate returns a gate that functions' pods can reach. For a parallel test that runs inside the cluster,
// the gate is in this process, which saves starting a pod. For any other test it is in a pod.
func (c *Cluster) NewGate(tb testing.TB) *Gate {
	tb.Helper()
	if c.CanReachPods && c.isShared {
		return listenAsGate(tb, c.Platform, c.OwnAddress())
	}
	forPods, forTests := c.gates()
	path := "/" + rand.Text()
	call := func(verb string) Response {
		req, err := http.NewRequest(http.MethodGet, forTests+path+"/"+verb, nil)
		Must(tb, err)
		return c.Do(req)
	}
	gate := &Gate{
		URL:      forPods + path,
		Open:     func() { call("open") },
		tb:       tb,
		platform: c.Platform,
		arrived: func() int {
			n, _ := strconv.Atoi(call("count").Expect(tb, http.StatusOK, "").Body)
			return n
		},
	}
	tb.Cleanup(gate.Open)
	return gate
}
