// Package bench measures the stoke on PATH, each figure beside a baseline from
// the same run. docs/performance.md explains the method.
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
	source          string // with a place for the greeting
	needs           []stoketest.Requirement
}

var (
	node   = language{"node", ".js", "module.exports = async () => ({ status: 200, body: '%s' });\n", []stoketest.Requirement{stoketest.Node}}
	python = language{"python", ".py", "def main():\n    return '%s'\n", []stoketest.Requirement{stoketest.Flask}}
	golang = language{
		"go", ".go", "package main\n\nimport \"net/http\"\n\nfunc Handler(w http.ResponseWriter, r *http.Request) { w.Write([]byte(%q)) }\n",
		nil,
	}

	interpreted = []language{node, python}
)

func (l language) hello(greeting string) string { return fmt.Sprintf(l.source, greeting) }

// A launcher starts a built-in runtime with no platform around it.
type launcher struct {
	command []string
	dir     string
}

func newLauncher(b *testing.B, l language) launcher {
	stoketest.Need(b, l.needs...)
	// Node takes twice as long to start with this set, which would flatter the pool.
	b.Setenv("NODE_EXTRA_CA_CERTS", "")
	stoketest.Must(b, os.Unsetenv("NODE_EXTRA_CA_CERTS"))

	rt, dir := runtimes.Named(l.name), b.TempDir()
	if !rt.Interpreted {
		program := filepath.Join(dir, agent.Name)
		stoketest.Must(b, exec.Command("env", "CGO_ENABLED=0", "go", "build", "-o", program, "../cmd/"+agent.Name).Run())
		return launcher{[]string{program, l.name}, dir}
	}
	stoketest.Must(b, os.CopyFS(dir, runtimes.Files()))
	interpreter, err := exec.Command(rt.Tool, rt.Locate...).Output()
	stoketest.Must(b, err)
	path, _, _ := strings.Cut(string(interpreter), "\n")
	return launcher{[]string{path, filepath.Join(dir, l.name)}, dir}
}

// A bare runtime is called at http://runtime/.
type bare struct {
	*http.Client
	socket string
	stop   func()
}

// start runs a runtime as the server does. It takes requests at once, and answers them when it is ready.
func (l launcher) start(b *testing.B) bare {
	address := filepath.Join(l.dir, rand.Text()[:8])
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	stoketest.Must(b, err)
	socket, err := listener.File()
	stoketest.Must(b, err)
	cmd := exec.Command(l.command[0], l.command[1:]...)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "STOKE_LISTEN_FD=3"), []*os.File{socket}
	stoketest.Must(b, cmd.Start())

	client := &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: connections,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", address)
		},
	}}
	stop := sync.OnceFunc(func() {
		client.CloseIdleConnections()
		_, _, _, _ = cmd.Process.Kill(), cmd.Wait(), socket.Close(), listener.Close()
	})
	b.Cleanup(stop)
	return bare{client, address, stop}
}

// rehearse makes the runtime as ready as one in a pool.
func (r bare) rehearse(b *testing.B) {
	stoketest.Must(b, fetcher.New("unix", r.socket, nil).Rehearse(b.Context(), func() bool { return false }))
}

// load gives the runtime a function, and calls it.
func (r bare) load(file, want string) error {
	resp, err := r.Post("http://runtime/v2/specialize", "application/json", strings.NewReader(fmt.Sprintf(`{"filepath": %q}`, file)))
	if err != nil {
		return err
	}
	return errors.Join(resp.Body.Close(), fetch(r.Client, "http://runtime/", want))
}

// fetch fails unless a URL answers with a text.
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
