//go:build !cluster

package runtimes

import (
	"net/http"
	"testing"

	"github.com/stokefn/stoke/test/harness"
)

// This test runs only on one machine, because the Node image on Kubernetes includes the ws library.
func TestWithoutWsTheLogExplainsHowToInstallIt(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("bare.js", "module.exports = (ws, clients) => {};")
	stoke.Get("/bare", "Connection: Upgrade", "Upgrade: websocket").Expect(t, http.StatusNotImplemented, "")
	functionChecker{stoke, "bare"}.awaitLog(t, `add "ws" to the dependencies in package.json`)
}
