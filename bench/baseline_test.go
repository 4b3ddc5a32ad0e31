// Package bench measures the stoke executable on PATH. Each figure is compared with a baseline
// from the same run. docs/performance.md explains the method.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/runtimes"
)

// A language is a built-in runtime, and a hello function for it.
type language struct {
	name, extension string
	source          string // a format string that takes the greeting
	needs           []stoketest.Requirement
}

var (
	node = language{
		name:      "node",
		extension: ".js",
		source:    "module.exports = async () => ({ status: 200, body: '%s' });\n",
		needs:     []stoketest.Requirement{stoketest.Node},
	}
	python = language{
		name:      "python",
		extension: ".py",
		source:    "def main():\n    return '%s'\n",
		needs:     []stoketest.Requirement{stoketest.Flask},
	}
	golang = language{
		name:      "go",
		extension: ".go",
		source:    "package main\n\nimport \"net/http\"\n\nfunc Handler(w http.ResponseWriter, r *http.Request) { w.Write([]byte(%q)) }\n",
	}

	interpreted = []language{node, python}
)

func (l language) hello(greeting string) string { return fmt.Sprintf(l.source, greeting) }

// A launcher starts a built-in runtime directly, without a Stoke server.
type launcher struct {
	command []string
	dir     string
}

func newLauncher(b *testing.B, lang language) launcher {
	stoketest.Need(b, lang.needs...)
	// Node takes twice as long to start with this variable set, which would slow the baseline unfairly.
	// Setenv is called only so that the variable is restored afterwards.
	b.Setenv("NODE_EXTRA_CA_CERTS", "")
	stoketest.Must(b, os.Unsetenv("NODE_EXTRA_CA_CERTS"))

	rt := runtimes.Named(lang.name)
	dir := b.TempDir()
	if !rt.Interpreted {
		program := filepath.Join(dir, agent.Name)
		stoketest.Must(b, exec.Command("env", "CGO_ENABLED=0", "go", "build", "-o", program, "../cmd/"+agent.Name).Run())
		return launcher{[]string{program, lang.name}, dir}
	}
	stoketest.Must(b, os.CopyFS(dir, rt.Sources))
	interpreter, err := exec.Command(rt.Tool, rt.Locate...).Output()
	stoketest.Must(b, err)
	path, _, _ := strings.Cut(string(interpreter), "\n")
	return launcher{[]string{path, filepath.Join(dir, lang.name)}, dir}
}

// A bareRuntime is a runtime process that a launcher started. Its client reaches the process at http://runtime/.
type bareRuntime struct {
	*http.Client
	socket string
	stop   func()
}

// start starts a runtime with a listening socket, as the server does.
// Requests can be sent at once. They wait in the socket until the runtime is ready.
func (l launcher) start(b *testing.B) bareRuntime {
	address := filepath.Join(l.dir, rand.Text()[:8])
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	stoketest.Must(b, err)
	socket, err := listener.File()
	stoketest.Must(b, err)
	cmd := exec.Command(l.command[0], l.command[1:]...)
	cmd.Env = append(os.Environ(), "STOKE_LISTEN_FD=3")
	cmd.ExtraFiles = []*os.File{socket}
	stoketest.Must(b, cmd.Start())

	client := &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: connections,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", address)
		},
	}}
	stop := sync.OnceFunc(func() {
		client.CloseIdleConnections()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = socket.Close()
		_ = listener.Close()
	})
	b.Cleanup(stop)
	return bareRuntime{client, address, stop}
}

// warmUp sends the runtime the same warm-up that a runtime in a pool gets.
func (r bareRuntime) warmUp(b *testing.B) {
	stoketest.Must(b, fetcher.New("unix", r.socket, nil).WarmUp(b.Context(), func() bool { return false }))
}

// loadAndCall loads a function into the runtime, calls the function, and checks that the response is want.
func (r bareRuntime) loadAndCall(file, want string) error {
	resp, err := r.Post("http://runtime/v2/specialize", "application/json", strings.NewReader(fmt.Sprintf(`{"filepath": %q}`, file)))
	if err != nil {
		return err
	}
	// A connection is used again only if its response has been read.
	_, err = io.Copy(io.Discard, resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return err
	}
	return fetch(r.Client, "http://runtime/", want)
}

// fetch sends a GET, and returns an error unless the status is 200 and the body is exactly want.
func fetch(client *http.Client, url, want string) error {
	resp, err := client.Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && (resp.StatusCode != http.StatusOK || string(body) != want) {
		err = fmt.Errorf("got %s %q, want %q", resp.Status, body, want)
	}
	return err
}
