package stoketest

import (
	"fmt"
	"testing"
)

// A Gate holds the functions that get its URL until it is opened.
type Gate struct {
	URL  string
	Open func()

	tb       testing.TB
	platform *Platform
	arrived  func() int
}

// Await returns once n requests have come to the gate.
func (g *Gate) Await(n int) {
	g.tb.Helper()
	Eventually(g.tb, fmt.Sprint(n, " requests are at the gate"), func() bool { return g.arrived() >= n })
}

// Hold sends n requests with the gate's URL as the parameter gate, and returns
// once they are there.
func (g *Gate) Hold(path string, n int) (answers func() []Response) {
	g.tb.Helper()
	before := g.arrived()
	answers = InParallel(n, func(int) Response { return g.platform.Get(path + "?gate=" + g.URL) })
	g.Await(before + n)
	return answers
}
