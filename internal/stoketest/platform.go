package stoketest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/datadir"
	"github.com/stokefn/stoke/runtimes"
)

// A Platform is a running Stoke on either backend, together with a namespace for one test.
type Platform struct {
	backend
	datadir.Endpoints
	Namespace string
	// Host, if set, keeps the test's routes apart from those of other tests on the same router.
	// Commands that have --url or --prefix get it as --host, and requests send it as their Host header.
	Host string
	// CodeDir is the directory that holds instances' code. Tests check that messages to users do not reveal this path.
	CodeDir string
	Client  *client.Client
	// HTTP is a client that neither follows redirects nor decompresses responses.
	HTTP *http.Client

	tb            testing.TB
	programs      programs
	configDir     string
	connectionEnv []string // environment variables that point a stoke command at this platform
	// loadPause is how long each of SteadyLoad's goroutines waits between its requests.
	loadPause time.Duration
}

// A backend has the operations that a [Server] and a [Cluster] implement differently.
type backend interface {
	// NewNamespace returns an empty namespace whose name begins with prefix.
	NewNamespace(prefix string) string
	// NewGate returns a gate that functions can reach. The gate opens when the test ends.
	NewGate(tb testing.TB) *Gate
	// Terminate sends SIGTERM to an instance.
	Terminate(instance string)
	// KillInstance sends SIGKILL to an instance.
	KillInstance(instance string)
	// AwaitGone waits until instances' processes or pods no longer exist.
	AwaitGone(instances ...string)
}

func newPlatform(tb testing.TB, b backend) *Platform {
	httpClient := &http.Client{
		Transport: &http.Transport{
			MaxIdleConnsPerHost:   256,
			DisableCompression:    true,
			ExpectContinueTimeout: waitTimeout,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       waitTimeout,
	}
	platform := &Platform{
		backend:   b,
		HTTP:      httpClient,
		tb:        tb,
		programs:  programs{server: ServerProgram(tb), client: "stoke"},
		configDir: tb.TempDir(),
	}
	tb.Cleanup(httpClient.CloseIdleConnections)
	return platform
}

func (p *Platform) connect() {
	var err error
	p.Client, err = client.New(client.Config{Server: p.API, Token: p.Token})
	Must(p.tb, err)
}

// Apply runs `stoke apply` on the given YAML.
func (p *Platform) Apply(yaml string) {
	p.tb.Helper()
	p.Run("apply", "-f", File(p.tb, "resources.yaml", yaml))
}

const eitherMode = "--invocation-mode=either"

// Create runs `stoke fn create` for a function of one file. The function is named after the file, without the extension.
// Its route accepts every method at and below /NAME, both synchronously and asynchronously.
func (p *Platform) Create(filename, code string, flags ...string) {
	p.tb.Helper()
	name := strings.TrimSuffix(filename, filepath.Ext(filename))
	args := []string{"fn", "create", name, "--code", File(p.tb, filename, code), "--prefix", "/" + name, "--method", "ANY", eitherMode}
	p.Run(append(args, flags...)...)
}

// Deploy runs `stoke deploy` on a file or a directory. The function's route is at and below /NAME, whatever the namespace.
func (p *Platform) Deploy(name, path string, flags ...string) {
	p.tb.Helper()
	p.Run(append([]string{"deploy", path, "--name", name, "--url=/" + name, eitherMode}, flags...)...)
}

// SetPoolSize creates built-in environments as Stoke would on their first use, but with another pool size.
// Starting runtimes takes much of a test's time, and the default pool more than doubles the number of runtimes.
func (p *Platform) SetPoolSize(size int, environments ...string) {
	p.tb.Helper()
	for _, name := range environments {
		env := &v1.Environment{Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Image: runtimes.Named(name).Image()}, Poolsize: &size}}
		env.Name = name
		env.Annotations = map[string]string{kind.AutomaticAnnotation: "true"}
		_, err := p.Client.Environments(p.Namespace).Create(p.tb.Context(), env)
		Must(p.tb, err)
	}
}

// NewToken runs `stoke token create` with the flags, and returns the token's name and secret.
// The token is revoked when the test ends.
func (p *Platform) NewToken(flags ...string) (name, secret string) {
	p.tb.Helper()
	name = "test-" + strings.ToLower(rand.Text()[:8])
	p.tb.Cleanup(func() { _ = p.Client.RevokeToken(context.Background(), name) }) // the test may have revoked it already
	return name, p.Run(append([]string{"token", "create", name}, flags...)...)
}

// AwaitOutput runs a stoke command repeatedly until its stdout contains text. Every run must succeed.
func (p *Platform) AwaitOutput(text string, args ...string) {
	p.tb.Helper()
	Eventually(p.tb, fmt.Sprint(args, " prints ", text), func() bool { return strings.Contains(p.Run(args...), text) })
}

// Instances returns a function's live instances. If function is empty, it returns all runtimes in the namespace.
func (p *Platform) Instances(function string) []v1.Instance {
	p.tb.Helper()
	instances, err := p.Client.Instances(p.tb.Context(), p.Namespace, client.InstanceOptions{Function: function})
	Must(p.tb, err)
	return instances
}

// InstanceNames is like [Platform.Instances], but returns only the names.
func (p *Platform) InstanceNames(function string) (names []string) {
	p.tb.Helper()
	for _, in := range p.Instances(function) {
		names = append(names, in.Name)
	}
	return names
}

// AwaitInstances waits until a function has exactly n instances.
func (p *Platform) AwaitInstances(function string, n int) {
	p.tb.Helper()
	Eventually(p.tb, fmt.Sprint(function, " has ", n, " instances"), func() bool { return len(p.Instances(function)) == n })
}

// CountWarm returns the number of warm runtimes that an environment has.
func (p *Platform) CountWarm(environment string) int {
	p.tb.Helper()
	count := 0
	for _, instance := range p.Instances("") {
		if instance.Environment == environment && instance.State == v1.InstanceWarm {
			count++
		}
	}
	return count
}

// AwaitWarm waits until an environment has exactly n warm runtimes.
func (p *Platform) AwaitWarm(environment string, n int) {
	p.tb.Helper()
	Eventually(p.tb, fmt.Sprint(environment, " has ", n, " warm runtimes"), func() bool { return p.CountWarm(environment) == n })
}
