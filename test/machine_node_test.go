//go:build !cluster

package test

import (
	"net/http"
	"testing"
)

// The image on Kubernetes has the library.
func TestWithoutWsTheLogSaysHowToBringIt(t *testing.T) {
	s := startNode(t)
	s.Create("bare.js", "module.exports = (ws, clients) => {};")
	s.Get("/bare", "Connection: Upgrade", "Upgrade: websocket").Expect(t, http.StatusNotImplemented, "")
	runtimeProbe{s, "bare"}.logs(t, `add "ws" to the dependencies in package.json`)
}
