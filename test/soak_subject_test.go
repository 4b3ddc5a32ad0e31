//go:build !cluster || disposable

package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stokefn/stoke/internal/stoketest"
)

// absent is the answer of a function that does not exist, or is not ready yet.
const absent = "absent"

// A subject is a function that a soak changes and calls, and what it may answer.
type subject struct {
	soak            *soak
	name, extension string
	// blows is odd while a process that serves it is being killed.
	blows atomic.Int64
	// starved is set while a change has been failing for so long that it needs a pause in the kills.
	starved atomic.Bool
	// versions are those that have served since it was made, and what each answers.
	versions [][2]string

	mu sync.Mutex
	// answers has one for each change that has begun. Those before settled have been replaced.
	answers []string
	settled int
}

func newSubject(s *soak, name, extension string) *subject {
	return &subject{soak: s, name: name, extension: extension, answers: []string{absent}}
}

func (f *subject) change(random *rand.Rand) {
	switch choice := random.IntN(10); {
	case choice == 0 && len(f.versions) > 0:
		f.become(absent, "fn", "delete", f.name, "--force", "--ignorenotfound")
		f.versions = nil
	case choice < 4 && len(f.versions) > 1:
		to := f.versions[len(f.versions)-2]
		f.become(to[1], "fn", "rollback", f.name, "--to", to[0])
		f.versions = nil // one that is further back might have been collected
		f.noteVersion(to[1])
	default:
		answer := fmt.Sprint(f.name, " ", random.Uint32())
		f.become(answer, "deploy", f.code(answer), "--name", f.name, "--url=/"+f.name, "--concurrency=2")
		f.noteVersion(answer)
	}
	f.soak.changes.Add(1)
}

func (f *subject) code(answer string) string {
	t := f.soak.t
	switch {
	case f.extension == ".py":
		return stoketest.File(t, "f.py", "def main():\n    return '"+answer+"'\n")
	case f.name == "built":
		return stoketest.Dir(t, map[string]string{"index.js": "module.exports = require('./made');", "source": answering(answer),
			"package.json": `{"scripts": {"build": "cp source made.js"}}`})
	}
	return stoketest.File(t, "f.js", answering(answer))
}

// become runs a command, after which the function has only one answer.
func (f *subject) become(answer string, args ...string) {
	f.mu.Lock()
	f.answers = append(f.answers, answer)
	f.mu.Unlock()
	f.soak.insist(f, args...)
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.soak.t.Failed() {
		f.settled = len(f.answers) - 1
	}
}

func (f *subject) noteVersion(answer string) {
	p := f.soak.platform.Load()
	if fn, err := p.Client.Functions(p.Namespace).Get(f.soak.t.Context(), f.name); err == nil {
		f.versions = append(f.versions, [2]string{fn.Status.Version, answer})
	}
}

// watchBlows returns a function that reports whether there has been a kill since.
func (f *subject) watchBlows() func() bool {
	before := f.blows.Load()
	return func() bool { return before%2 == 1 || f.blows.Load() != before }
}

func (f *subject) call(*rand.Rand) {
	f.mu.Lock()
	from, wasStruck := f.settled, f.watchBlows()
	f.mu.Unlock()
	got := f.soak.platform.Load().Post("/"+f.name, "") // Go's client would quietly repeat a GET
	f.soak.requests.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	allowed, struck := f.answers[from:], wasStruck()

	switch missing := got.Status == http.StatusNotFound || strings.Contains(got.Body, "is not ready"); {
	case got.Status == http.StatusOK && got.Err == nil && slices.Contains(allowed, got.Body):
	case missing && slices.Contains(allowed, absent):
	case struck && (got.Err != nil || got.Status == http.StatusBadGateway):
		f.soak.excused.Add(1)
	default:
		f.soak.t.Errorf("%s gave %d %q (error: %v; struck: %v), and should give one of %q", f.name, got.Status, got.Body, got.Err, struck, allowed)
	}
}
