// Package bench measures the stoke on PATH, each figure beside a baseline from
// the same run. docs/performance.md explains the method.
package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/runtimes"
)

// A language is a built-in runtime, and a hello function for it.
type language struct {
	name, extension string
	source          string // with a place for the greeting
	need            func(testing.TB)
}

var languages = []language{
	{"node", ".js", "module.exports = async () => ({ status: 200, body: '%s' });\n", stoketest.NeedNode},
	{"python", ".py", "def main():\n    return '%s'\n", stoketest.NeedFlask},
}

func (l language) hello(greeting string) string { return fmt.Sprintf(l.source, greeting) }

// A launcher starts a built-in runtime with no platform around it.
type launcher struct{ interpreter, dir string }

func newLauncher(b *testing.B, l language) launcher {
	l.need(b)
	// Node takes twice as long to start with this set, which would flatter the pool.
	b.Setenv("NODE_EXTRA_CA_CERTS", "")
	stoketest.Must(b, os.Unsetenv("NODE_EXTRA_CA_CERTS"))

	rt, dir := runtimes.Named(l.name), b.TempDir()
	stoketest.Must(b, os.CopyFS(dir, runtimes.Files()))
	interpreter, err := exec.Command(rt.Tool, rt.Locate...).Output()
	stoketest.Must(b, err)
	path, _, _ := strings.Cut(string(interpreter), "\n")
	return launcher{path, filepath.Join(dir, l.name)}
}

// start runs a runtime as the server does, and loads a file into it.
func (l launcher) start(b *testing.B, file string) (client *http.Client, stop func()) {
	address := filepath.Join(l.dir, "socket")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	stoketest.Must(b, err)
	socket, err := listener.File()
	stoketest.Must(b, err)
	cmd := exec.Command(l.interpreter, l.dir)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "STOKE_LISTEN_FD=3"), []*os.File{socket}
	stoketest.Must(b, cmd.Start())

	client = &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: connections,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", address)
		},
	}}
	resp, err := client.Post("http://runtime/v2/specialize", "application/json", strings.NewReader(fmt.Sprintf(`{"filepath": %q}`, file)))
	stoketest.Must(b, err)
	stoketest.Must(b, resp.Body.Close())
	return client, func() {
		client.CloseIdleConnections()
		_, _, _, _ = cmd.Process.Kill(), cmd.Wait(), socket.Close(), listener.Close()
	}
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
