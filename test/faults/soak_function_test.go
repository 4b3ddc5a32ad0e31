//go:build !cluster || disposable

package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// absent stands for the response of a function that does not exist or is not ready yet.
const absent = "absent"

// A soakFunction is a function that the soak keeps changing and calling. It tracks which responses are valid at each moment.
type soakFunction struct {
	soak            *soak
	name, extension string
	// killCounter is incremented before and after each kill of a process that serves the function, so it is odd during a kill.
	killCounter atomic.Int64
	// isStarved is true while a change has been failing for over ten seconds. Kills of the server pause until the change succeeds.
	isStarved atomic.Bool
	// versions lists the versions that have served since the function was created or last rolled back.
	versions []servedVersion

	mu sync.Mutex
	// answers has the expected response body for each change that has begun, in order.
	answers []string
	// firstAllowed is the index in answers of the last change that completed. Earlier answers are stale.
	firstAllowed int
}

// A servedVersion is a version of a soakFunction, and the body that the version responds with.
type servedVersion struct{ name, answer string }

func newSoakFunction(s *soak, name, extension string) *soakFunction {
	return &soakFunction{soak: s, name: name, extension: extension, answers: []string{absent}}
}

// change deletes the function, rolls it back or deploys new code, at random.
func (f *soakFunction) change(random *rand.Rand) {
	choice := random.IntN(10)
	switch {
	case choice == 0 && len(f.versions) > 0:
		f.changeTo(absent, "fn", "delete", f.name, "--force", "--ignorenotfound")
		f.versions = nil
	case choice < 4 && len(f.versions) > 1:
		to := f.versions[len(f.versions)-2]
		f.changeTo(to.answer, "fn", "rollback", f.name, "--to", to.name)
		f.versions = nil // older versions may have been garbage collected
		f.recordVersion(to.answer)
	default:
		answer := fmt.Sprint(f.name, " ", random.Uint32())
		f.changeTo(answer, "deploy", f.code(answer), "--name", f.name, "--url=/"+f.name, "--concurrency=2")
		f.recordVersion(answer)
	}
	f.soak.changes.Add(1)
}

// code writes source code that responds with answer, and returns its path.
func (f *soakFunction) code(answer string) string {
	t := f.soak.t
	switch {
	case f.extension == ".py":
		return stoketest.File(t, "f.py", "def main():\n    return '"+answer+"'\n")
	case f.name == "built":
		return stoketest.Dir(t, map[string]string{"index.js": "module.exports = require('./made');", "source": harness.Answering(answer),
			"package.json": `{"scripts": {"build": "cp source made.js"}}`})
	}
	return stoketest.File(t, "f.js", harness.Answering(answer))
}

// changeTo runs a stoke command that makes the function respond with answer.
// The previous answer stays valid until the command has succeeded.
func (f *soakFunction) changeTo(answer string, args ...string) {
	f.mu.Lock()
	f.answers = append(f.answers, answer)
	f.mu.Unlock()
	f.soak.runUntilSuccess(f, args...)
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.soak.t.Failed() {
		f.firstAllowed = len(f.answers) - 1
	}
}

func (f *soakFunction) recordVersion(answer string) {
	p := f.soak.platform.Load()
	if fn, err := p.Client.Functions(p.Namespace).Get(f.soak.t.Context(), f.name); err == nil {
		f.versions = append(f.versions, servedVersion{name: fn.Status.Version, answer: answer})
	}
}

// watchKills returns a function that reports whether a kill has been in progress at any time since watchKills was called.
func (f *soakFunction) watchKills() func() bool {
	before := f.killCounter.Load()
	return func() bool { return before%2 == 1 || f.killCounter.Load() != before }
}

// call sends one request, and fails the test if the response is stale or is an error that no kill explains.
func (f *soakFunction) call(*rand.Rand) {
	f.mu.Lock()
	from := f.firstAllowed
	killedSince := f.watchKills()
	f.mu.Unlock()
	// Use POST, because Go's client silently retries a GET whose connection broke.
	got := f.soak.platform.Load().Post("/"+f.name, "")
	f.soak.requests.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	allowed := f.answers[from:]
	wasKilled := killedSince()

	missing := got.Status == http.StatusNotFound || strings.Contains(got.Body, "is not ready")
	switch {
	case got.Status == http.StatusOK && got.Err == nil && slices.Contains(allowed, got.Body):
	case missing && slices.Contains(allowed, absent):
	case wasKilled && (got.Err != nil || got.Status == http.StatusBadGateway):
		f.soak.excusedFailures.Add(1)
	default:
		f.soak.t.Errorf("%s gave %d %q (error: %v; a process was killed: %v), and should give one of %q", f.name, got.Status, got.Body, got.Err, wasKilled, allowed)
	}
}
