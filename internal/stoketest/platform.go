package stoketest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/datadir"
	"github.com/stokefn/stoke/runtimes"
)

// A Platform is Stoke on either backend, and a namespace of it for one test.
type Platform struct {
	backend
	datadir.Contact
	Namespace string
	// Host, if set, keeps the test's routes apart from those of other tests on the same router.
	// Commands that have --url or --prefix get it as --host, and requests send it as their Host header.
	Host string
	// CodeDir is where instances' code lies, which no message should show.
	CodeDir string
	Client  *client.Client
	// HTTP follows no redirect and undoes no compression.
	HTTP *http.Client

	tb        testing.TB
	programs  programs
	configDir string
	variables []string // that lead a command here
	// loadPause is how long each caller of SteadyLoad waits between its requests.
	loadPause time.Duration
}

// A backend is what a test does differently to a [Server] and a [Cluster].
type backend interface {
	// NewNamespace returns an empty namespace whose name begins with a word.
	NewNamespace(word string) string
	// NewGate returns a gate that functions can reach, until the test ends.
	NewGate(tb testing.TB) *Gate
	// Terminate sends an instance SIGTERM, and KillInstance SIGKILL.
	Terminate(instance string)
	KillInstance(instance string)
	// AwaitGone waits until instances' processes or pods no longer exist.
	AwaitGone(instances ...string)
}

func newPlatform(tb testing.TB, b backend) *Platform {
	p := &Platform{backend: b, tb: tb, programs: programs{server: ServerProgram(tb), client: "stoke"}, configDir: tb.TempDir(), HTTP: &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true, ExpectContinueTimeout: patience},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       patience,
	}}
	tb.Cleanup(p.HTTP.CloseIdleConnections)
	return p
}

func (p *Platform) connect() {
	var err error
	p.Client, err = client.New(client.Config{Server: p.API, Token: p.Token})
	Must(p.tb, err)
}

// Apply applies YAML.
func (p *Platform) Apply(yaml string) {
	p.tb.Helper()
	p.Run("apply", "-f", File(p.tb, "resources.yaml", yaml))
}

const eitherMode = "--invocation-mode=either"

// Create makes a function of one file, as `fn create` does, that takes every
// method, and asynchronous calls, at and below /NAME. The file is NAME.js or NAME.py.
func (p *Platform) Create(filename, code string, flags ...string) {
	p.tb.Helper()
	name := strings.TrimSuffix(filename, filepath.Ext(filename))
	p.Run(append([]string{"fn", "create", name, "--code", File(p.tb, filename, code), "--prefix", "/" + name, "--method", "ANY", eitherMode}, flags...)...)
}

// Deploy deploys the code at a path, at and below /NAME in any namespace.
func (p *Platform) Deploy(name, path string, flags ...string) {
	p.tb.Helper()
	p.Run(append([]string{"deploy", path, "--name", name, "--url=/" + name, eitherMode}, flags...)...)
}

// SetPoolSize creates built-in environments as Stoke would on their first use, but with another pool size.
// Starting runtimes takes much of a test's time, and the default pool more than doubles their number.
func (p *Platform) SetPoolSize(size int, environments ...string) {
	p.tb.Helper()
	for _, name := range environments {
		env := &v1.Environment{Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Image: runtimes.Named(name).Image()}, Poolsize: &size}}
		env.Name, env.Annotations = name, map[string]string{kind.AutomaticAnnotation: "true"}
		_, err := p.Client.Environments(p.Namespace).Create(p.tb.Context(), env)
		Must(p.tb, err)
	}
}

// NewToken makes one with some flags, until the test ends, and returns its name and its secret.
func (p *Platform) NewToken(flags ...string) (name, secret string) {
	p.tb.Helper()
	name = "test-" + strings.ToLower(rand.Text()[:8])
	p.tb.Cleanup(func() { _ = p.Client.RevokeToken(context.Background(), name) }) // the test may have
	return name, p.Run(append([]string{"token", "create", name}, flags...)...)
}

// AwaitOutput waits until a command prints a text.
func (p *Platform) AwaitOutput(text string, args ...string) {
	p.tb.Helper()
	Eventually(p.tb, fmt.Sprint(args, " prints ", text), func() bool { return strings.Contains(p.Run(args...), text) })
}

// Instances lists a function's live instances, or with no name all runtimes.
func (p *Platform) Instances(function string) []v1.Instance {
	p.tb.Helper()
	instances, err := p.Client.Instances(p.tb.Context(), p.Namespace, client.InstanceOptions{Function: function})
	Must(p.tb, err)
	return instances
}

// Names lists the names of what [Platform.Instances] does.
func (p *Platform) Names(function string) (names []string) {
	p.tb.Helper()
	for _, in := range p.Instances(function) {
		names = append(names, in.Name)
	}
	return names
}

// AwaitInstances waits until a function has so many instances.
func (p *Platform) AwaitInstances(function string, n int) {
	p.tb.Helper()
	Eventually(p.tb, fmt.Sprint(function, " has ", n, " instances"), func() bool { return len(p.Instances(function)) == n })
}

// Warm counts an environment's warm runtimes.
func (p *Platform) Warm(environment string) int {
	p.tb.Helper()
	return len(slices.DeleteFunc(p.Instances(""), func(in v1.Instance) bool { return in.Environment != environment || in.State != v1.InstanceWarm }))
}

// AwaitWarm waits until an environment has so many warm runtimes.
func (p *Platform) AwaitWarm(environment string, n int) {
	p.tb.Helper()
	Eventually(p.tb, fmt.Sprint(environment, " has ", n, " warm runtimes"), func() bool { return p.Warm(environment) == n })
}
