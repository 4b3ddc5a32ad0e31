package debugger

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/runtimes"
)

func newProxy(t *testing.T, address string) *Proxy {
	t.Helper()
	proxy, err := New(address)
	stoketest.Must(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

func functionIn(environment string) *v1.Function {
	fn := &v1.Function{ObjectMeta: metav1.ObjectMeta{Name: "api", Namespace: "default"}}
	fn.Spec.Environment.Name = environment
	fn.Spec.Package.PackageRef.Name = "api"
	return fn
}

func TestAnAddressIsOnLoopbackUnlessItNamesAHost(t *testing.T) {
	for value, want := range map[string]firstAddress{
		DefaultAddress: {host: "127.0.0.1"},
		"9300":         {host: "127.0.0.1", port: new(9300)},
		":9300":        {host: "127.0.0.1", port: new(9300)},
		"[::1]:0":      {host: "::1", port: new(0)},
	} {
		got, err := parseAddress(value)
		stoketest.Must(t, err)
		stoketest.Equal(t, value, got, want)
	}
	for _, value := range []string{"localhost", "65536", "-1", "localhost:", "::1"} {
		if _, err := parseAddress(value); !errors.As(err, new(project.UsageError)) {
			t.Errorf("for %q got %v, want a usage error", value, err)
		}
	}
}

func TestPrepareLeavesOneInstanceWithNoShortTimeout(t *testing.T) {
	proxy := newProxy(t, "0")
	fn := functionIn("python")
	fn.Spec.Env = []corev1.EnvVar{{Name: "MODE", Value: "test"}}
	fn.Spec.OnceOnly = true
	fn.Spec.Streaming = &v1.Streaming{MaxDurationSeconds: 1}
	fn.Spec.ProvisionedConcurrency = &v1.ProvisionedConcurrency{Target: 3}
	fn.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 2
	proxy.Prepare(fn)
	proxy.Prepare(fn)

	want := functionIn("python")
	want.Spec.Env = []corev1.EnvVar{{Name: "MODE", Value: "test"}, {Name: runtimes.InspectVariable, Value: proxy.instances.address()}}
	want.Spec.Concurrency = 1
	want.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 1
	want.Spec.FunctionTimeout = pausedTimeoutSeconds
	stoketest.Equal(t, "the function", fn, want)
	fn.Default()
	stoketest.Must(t, fn.Validate().ToAggregate())
}

func TestAFunctionWithNoDebuggerIsLeftAlone(t *testing.T) {
	for environment, address := range map[string]string{"go": "0", "binary": "0", "custom": "0", "node": ""} {
		proxy := newProxy(t, address)
		fn := functionIn(environment)
		proxy.Prepare(fn)
		stoketest.Equal(t, "the function", fn, functionIn(environment))
		attached, err := proxy.Attach(t.Context(), nil, fn, ".")
		stoketest.Must(t, err)
		stoketest.Equal(t, "the address", attached, "")
	}
}

func TestFunctionsKeepConsecutivePorts(t *testing.T) {
	debugger := runtimes.Named("node").Debugger
	// Another program may have the port after any free port, so the test tries until it finds a free pair.
	stoketest.Eventually(t, "two consecutive ports are free", func() bool {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		stoketest.Must(t, err)
		first := listener.Addr().(*net.TCPAddr)
		stoketest.Must(t, listener.Close())
		proxy := newProxy(t, first.String())
		var offsets []int
		for _, name := range []string{"api", "worker", "api", "worker"} {
			endpoint, err := proxy.endpointFor(&target{function: name}, debugger)
			if err != nil {
				return false
			}
			offsets = append(offsets, endpoint.listener.Addr().(*net.TCPAddr).Port-first.Port)
		}
		stoketest.Equal(t, "the offsets of the ports", offsets, []int{0, 1, 0, 1})
		return true
	})
}

func TestAPortInUseIsReportedWithAdvice(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	stoketest.Must(t, err)
	defer listener.Close()
	_, err = newProxy(t, listener.Addr().String()).Attach(t.Context(), nil, functionIn("node"), ".")
	if err == nil {
		t.Fatal("Attach took a port that is in use")
	}
	stoketest.Contains(t, err.Error(), "cannot debug api", "--inspect=PORT")
}

func TestTheInspectorRefusesOtherHostsAndPaths(t *testing.T) {
	server := &inspectorServer{urlPath: "/secret"}
	for url, want := range map[string]int{
		"http://page.test:9229/json/list": http.StatusForbidden,
		"http://page.test:9229/secret":    http.StatusForbidden,
		"http://localhost:9229/guess":     http.StatusNotFound,
		"http://[::1]:9229/":              http.StatusNotFound,
	} {
		recorder := httptest.NewRecorder()
		server.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, url, nil))
		stoketest.Equal(t, url, recorder.Code, want)
	}
}
