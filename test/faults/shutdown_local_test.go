//go:build !cluster

package faults

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAKilledServerLosesNoWriteAndLeavesNoProcess(t *testing.T) {
	stoke := harness.StartServer(t)
	stoketest.Need(t, stoketest.Pgrep)
	// Find the child processes by a unique argument. The IDs that the function sees may belong to another PID namespace.
	mark := fmt.Sprint("600.", os.Getpid())
	stoke.Create("parent.js", `module.exports = async () => [false, process.platform === 'linux'].map((detached) =>
		require('child_process').spawn('sleep', ['`+mark+`'], { detached, stdio: 'ignore' }).pid);`)
	stoke.Get("/parent").Expect(t, http.StatusOK, "")
	var pids []int
	stoketest.Eventually(t, "the children run", func() bool {
		found, _ := exec.Command("pgrep", "-fx", "sleep "+mark).Output()
		pids = nil
		for _, text := range strings.Fields(string(found)) {
			pid, _ := strconv.Atoi(text)
			pids = append(pids, pid)
		}
		return len(pids) == 2
	})
	stoke.Create("f.js", harness.Probe)
	stoke.Get("/f?log=before").Expect(t, http.StatusOK, "")
	stoke.AwaitOutput("before", "fn", "log", "f")
	for _, in := range stoke.Instances("") {
		pids = append(pids, in.PID)
	}

	acknowledged := make(chan string, 10_000)
	routes := stoke.Client.HTTPTriggers("default")
	go func() {
		defer close(acknowledged)
		for i := range cap(acknowledged) {
			route := &v1.HTTPTrigger{Spec: v1.HTTPTriggerSpec{RelativeURL: fmt.Sprint("/r", i), FunctionReference: v1.FunctionReference{Name: "f"}}}
			route.Name = fmt.Sprint("r", i)
			if _, err := routes.Create(t.Context(), route); err != nil {
				return
			}
			acknowledged <- route.Name
		}
	}()
	stoketest.Eventually(t, "writes are under way", func() bool { return len(acknowledged) >= 20 })
	stoke.Kill()
	harness.AwaitExited(t, pids...)

	stoke.Launch()
	harness.InstanceOf(t, stoke.Get("/f"))
	for name := range acknowledged {
		_, err := stoke.Client.HTTPTriggers("default").Await(t.Context(), name, func(t *v1.HTTPTrigger) bool { return condition.Ready(t).IsTrue() })
		stoketest.Must(t, err)
		harness.InstanceOf(t, stoke.Get("/"+name))
	}
	stoketest.Contains(t, stoke.Run("fn", "log", "f", "--detail"), "f-v1 node-", " stdout ", " before")
}

func TestSIGTERMDrains(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", "process.on('SIGTERM', () => console.log('goodbye'));"+harness.Probe, "--concurrency=1")
	gate := stoke.NewGate(t)
	held := gate.Hold("/f", 1)
	watching := make(chan error)
	go func() {
		for _, err := range stoke.Client.Functions("default").Watch(t.Context(), client.ListOptions{}) {
			watching <- err
		}
	}()
	stoketest.Must(t, <-watching)
	instances := stoke.Instances("")

	stoke.Signal(syscall.SIGTERM)
	for <-watching == nil { //nolint:revive // the watch ends with an error
	}
	stoketest.Eventually(t, "new connections are refused", func() bool {
		conn, err := net.Dial("tcp", strings.TrimPrefix(stoke.Router, "http://"))
		return err != nil || conn.Close() != nil
	})
	gate.Open()
	harness.CountDistinct(t, held())
	if state := stoke.Wait(); !state.Success() {
		t.Errorf("the server ended with %v", state)
	}
	for _, in := range instances {
		if stoketest.Alive(in.PID) {
			t.Errorf("%s outlived the server", in.Name)
		}
	}
	stoketest.Contains(t, stoke.Fail("fn", "list"), "no server is running")

	stoke.Launch()
	stoketest.Contains(t, stoke.Run("fn", "log", "f"), "goodbye")
	stoketest.Contains(t, stoke.Fail("serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"), "another server is using")
	harness.InstanceOf(t, stoke.Get("/f"))
	stoke.Run("fn", "list")
}
