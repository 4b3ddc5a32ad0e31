//go:build !cluster

package faults

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// endlessEvents is a function that sends server-sent events for ever.
const endlessEvents = `module.exports = async ({ response }) => {
	response.type('text/event-stream').write('data: 1\n\n');
	setInterval(() => response.write('data: 1\n\n'), 100);
};`

// An installedServer is a server that was found on PATH as a symbolic link, which a test can point at another program.
type installedServer struct {
	*stoketest.Server
	t    *testing.T
	link string
}

func startInstalled(t *testing.T, flags ...string) installedServer {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	s := installedServer{t: t, link: filepath.Join(t.TempDir(), "stoke")}
	s.install(stoketest.ServerProgram(t))
	s.Server = stoketest.Setup{
		Flags:   flags,
		Env:     []string{"PATH=" + filepath.Dir(s.link) + ":" + os.Getenv("PATH")},
		Prepare: func(cmd *exec.Cmd) { cmd.Args[0] = "stoke" },
	}.Start(t)
	s.SetPoolSize(1, "node")
	s.Create("f.js", harness.Probe)
	return s
}

func (s installedServer) install(program string) {
	_ = os.Remove(s.link) // there is no link at first
	stoketest.Must(s.t, os.Symlink(program, s.link))
}

// installScript installs a shell script, in which $stoke is the real program.
func (s installedServer) installScript(script string) {
	path := stoketest.File(s.t, "program", fmt.Sprintf("#!/bin/sh\nstoke=%q\n%s\n", stoketest.ServerProgram(s.t), script))
	stoketest.Must(s.t, os.Chmod(path, 0o755))
	s.install(path)
}

// awaitLog waits until the server has logged a text some number of times.
func (s installedServer) awaitLog(text string, count int) {
	s.t.Helper()
	stoketest.Eventually(s.t, "the server has logged "+text, func() bool { return strings.Count(s.Log(), text) >= count })
}

// openStream calls a function that streams for ever. It returns a channel that gets the error with which the stream ends.
func openStream(t *testing.T, stoke *stoketest.Server) <-chan error {
	stoke.Create("events.js", endlessEvents)
	resp, err := stoke.HTTP.Do(stoke.Request(http.MethodGet, "/events", nil)) //nolint:bodyclose // the goroutine closes it
	stoketest.Must(t, err)
	ended := make(chan error, 1)
	go func() {
		defer resp.Body.Close()
		_, err := io.Copy(io.Discard, resp.Body)
		ended <- err
	}()
	return ended
}

func TestAnUpgradeUnderLoadFailsNoRequest(t *testing.T) {
	for _, protocol := range []string{"HTTP1", "HTTP2"} {
		t.Run(protocol, func(t *testing.T) {
			flags := []string{"--drain-timeout=1h"}
			if protocol == "HTTP2" {
				flags = append(flags, stoketest.NewKeyPair(t, "test").Flags()...)
			}
			stoke := startInstalled(t, flags...)
			transport := stoke.HTTP.Transport.(*http.Transport)
			transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
			transport.ForceAttemptHTTP2 = true
			streamEnded := openStream(t, stoke.Server)
			gate := stoke.NewGate(t)
			held := gate.Hold("/f", 1)
			stopLoad := stoke.SteadyLoad(t, "/f")

			stoke.installScript(`exec "$stoke" "$@" --public-url=https://upgraded.test`)
			stoke.Signal(syscall.SIGHUP)
			stoke.awaitLog("msg=draining", 1)
			// A slow request keeps no new connection waiting. Neither does a slow request that begins while the server waits for the first.
			secondGate := stoke.NewGate(t)
			secondHeld := secondGate.Hold("/f", 1)
			time.Sleep(2 * time.Second)
			gate.Open()
			harness.CountDistinct(t, held())
			time.Sleep(100 * time.Millisecond)
			harness.InstanceOf(t, stoke.Get("/f"))
			stoketest.Equal(t, "the number of programs that have served", strings.Count(stoke.Log(), "msg=serving"), 1)
			stoketest.Equal(t, "the number of streams that have ended", len(streamEnded), 0)
			secondGate.Open()
			harness.CountDistinct(t, secondHeld())
			stoketest.Must(t, <-streamEnded)
			// Commands keep working too.
			stoke.AwaitOutput("https://upgraded.test/f", "fn", "describe", "f")
			harness.InstanceOf(t, stoke.Get("/f"))
			stopLoad()
			stoketest.Equal(t, "whether the process lives", stoketest.Alive(stoke.ServerPID()), true)
		})
	}
}

func TestADeployOutlastsAReload(t *testing.T) {
	stoke := startInstalled(t)
	load := stoke.NewGate(t)
	deploy := stoke.Command("deploy", stoketest.File(t, "slow.mjs", fmt.Sprintf("await fetch(%q); export default () => 'new'", load.URL)))
	var output strings.Builder
	deploy.Stdout = &output
	deploy.Stderr = &output
	stoketest.Must(t, deploy.Start())
	load.Await(1)
	stoke.Signal(syscall.SIGHUP)
	stoke.awaitLog("msg=serving", 2)
	load.Open()
	if err := deploy.Wait(); err != nil {
		t.Fatalf("%v: %s", err, &output)
	}
	stoke.Get("/slow").Expect(t, http.StatusOK, "new")
}

func TestTheOldProgramGoesOnIfTheNewOneCannotRun(t *testing.T) {
	stoke := startInstalled(t)
	instance := harness.InstanceOf(t, stoke.Get("/f"))
	stopLoad := stoke.SteadyLoad(t, "/f")
	for reason, install := range map[string]func(){
		"no such file":      func() { stoke.install("/missing") },
		"permission denied": func() { stoke.install(stoketest.File(t, "text", "text")) },
		"it is not Stoke":   func() { stoke.installScript("exit 0") },
		"unknown flag":      func() { stoke.installScript(`exec "$stoke" "$@" --no-such-flag`) },
	} {
		install()
		stoke.Signal(syscall.SIGHUP)
		stoke.awaitLog(reason, 1)
		stoketest.Equal(t, "the instance after "+reason, harness.InstanceOf(t, stoke.Get("/f")), instance)
	}

	// These programs pass the check, and fail only after the old program has stopped.
	stoke.installScript(`exec "$stoke" "$@" --data-dir=/dev/null/data`)
	stoke.Signal(syscall.SIGHUP)
	stoke.awaitLog("going back to the old one", 1)
	stoke.awaitLog("msg=serving", 2)
	stoke.installScript(`rm "$0"; exec "$stoke" "$@"`)
	stoke.Signal(syscall.SIGHUP)
	stoke.awaitLog("starting the old one again", 1)
	stoke.awaitLog("msg=serving", 3)
	stopLoad()

	processDir := fmt.Sprint("/proc/", stoke.ServerPID())
	stoketest.Equal(t, "the process's name", harness.ReadFile(t, processDir+"/comm"), "stoke\n")
	stoke.Create("files.js", `const fs = require('fs');
		module.exports = async () => fs.readdirSync('/proc/self/fd').map((fd) => { try { return fs.readlinkSync('/proc/self/fd/' + fd); } catch {} });`)
	if files := stoke.Get("/files").Expect(t, http.StatusOK, "socket:").Body; strings.Contains(files, stoketest.ServerProgram(t)) {
		t.Errorf("an instance has inherited the old program: %s", files)
	}
}

func TestAStreamHardlyDelaysAStop(t *testing.T) {
	stoke := harness.StartServer(t, "--drain-timeout=1h")
	streamEnded := openStream(t, stoke)
	stoke.Signal(syscall.SIGTERM)
	stoketest.Must(t, <-streamEnded)
	stoketest.Equal(t, "whether the server ended well", stoke.Wait().Success(), true)
}

func TestConnectionsToSystemdsSocketWaitForTheNextServer(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	// The test holds the socket as systemd would, across a restart.
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	stoketest.Must(t, err)
	defer listener.Close()
	socket, err := listener.File()
	stoketest.Must(t, err)
	defer socket.Close()
	notifications, err := net.ListenPacket("unixgram", fmt.Sprint("@stoke-test-", listener.Addr()))
	stoketest.Must(t, err)
	defer notifications.Close()

	stoke := stoketest.Setup{Env: []string{"NOTIFY_SOCKET=" + notifications.LocalAddr().String()}, Prepare: func(cmd *exec.Cmd) {
		cmd.Args = append([]string{"sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"`, "sh", cmd.Path}, cmd.Args[1:]...)
		cmd.Path = "/bin/sh"
		cmd.ExtraFiles = []*os.File{socket}
	}}.Start(t)
	stoketest.Equal(t, "the router", stoke.Router, "http://"+listener.Addr().String())
	stoke.SetPoolSize(1, "node")
	stoke.Create("f.js", harness.Probe)
	router := *stoke.Platform // Launch changes the server's addresses
	stopLoad := router.SteadyLoad(t, "/f")

	stoke.Signal(syscall.SIGHUP)
	for _, want := range []string{"READY=1", "RELOADING=1", "READY=1"} {
		message := make([]byte, 100)
		n, _, err := notifications.ReadFrom(message)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the notification", string(message[:n]), want)
	}
	stoke.Stop()
	stoke.Launch()
	harness.InstanceOf(t, stoke.Get("/f"))
	stopLoad()
}
