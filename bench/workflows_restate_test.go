//go:build linux

package bench

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// This file starts the Restate that workflows are compared with.

const restateProgram = "restate-server"

var needsRestate = []stoketest.Requirement{
	stoketest.NewRequirement(restateProgram, "see CONTRIBUTING.md", restateProgram, "--version"),
	stoketest.NPMRegistry,
	stoketest.Root, // for the private network
}

// restateConfig takes the addresses for other nodes, for the admin API and for the ingress.
// Restate syncs its log before it acknowledges a write. That is its default, and is repeated here because the comparison depends on it.
// The log filter hides the failure of Restate's request to GitHub.
const restateConfig = `
disable-telemetry = true
log-filter = "error,octocrab=off"
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-address = %q

[admin]
bind-address = %q

[ingress]
bind-address = %q

[log-server]
rocksdb-disable-wal-fsync = false
`

// startRestate starts a Restate server with an empty data directory, and registers the service in testdata/restate.
// The service runs on the node that is on PATH.
//
// Restate asks GitHub for its latest release at each start, even without telemetry. So both programs run in a private network.
func startRestate(b *testing.B) workflowEngine {
	version, err := exec.Command(restateProgram, "--version").Output()
	stoketest.Must(b, err)
	b.Log(strings.TrimSpace(string(version)))

	dir := b.TempDir()
	stoketest.Must(b, os.CopyFS(dir, os.DirFS("testdata/restate")))
	install := exec.Command("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund")
	install.Dir = dir
	if output, err := install.CombinedOutput(); err != nil {
		b.Fatalf("npm install: %v\n%s", err, output)
	}

	// By default the SDK prints two lines for each run, which would slow the baseline unfairly.
	b.Setenv("RESTATE_LOGGING", "ERROR")
	b.Setenv("NODE_ENV", "production")
	servicePort := stoketest.FreePort(b, "127.0.0.1")
	freeAddress := func() string { return "127.0.0.1:" + stoketest.FreePort(b, "127.0.0.1") }
	admin := freeAddress()
	ingress := freeAddress()
	config := fmt.Sprintf(restateConfig, freeAddress(), admin, ingress)
	stoketest.Must(b, os.WriteFile(filepath.Join(dir, "restate.toml"), []byte(config), 0o600))

	network := newPrivateNetwork(b)
	var servicePID, launcherPID int
	stoketest.Must(b, network.run(func() {
		servicePID = startDaemon(b, dir, "node", "service.js", servicePort)
		launcherPID = startDaemon(b, dir, restateProgram, "--config-file=restate.toml")
	}))

	client := newWorkflowClient(b)
	client.Transport.(*http.Transport).DialContext = network.dial
	stoketest.Eventually(b, "Restate has registered the service", func() bool {
		deployment := map[string]string{"uri": "http://127.0.0.1:" + servicePort}
		return postJSON(client, "http://"+admin+"/deployments", "", deployment, new(any)) == nil
	})
	stoketest.Eventually(b, "Restate's ingress knows the service", func() bool {
		return postJSON(client, "http://"+ingress+"/count/first/run/send", "", 0, new(any)) == nil
	})

	// The program that npm puts on PATH is a Node.js script, whose only child is the server. The script's memory does not count.
	processes := processTree(b, launcherPID)
	serverPID := processes[len(processes)-1].PID
	return workflowEngine{
		serverPID: serverPID,
		rootPIDs:  []int{serverPID, servicePID},
		count: func(id string, steps int) (output string, err error) {
			err = postJSON(client, "http://"+ingress+"/count/"+id+"/run", "", steps, &output)
			return output, err
		},
	}
}
