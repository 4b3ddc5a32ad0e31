package runtimes

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// sourceFiles maps the paths of a function's files to their contents.
// A single file is deployed as a file, not as a directory, unless its path starts with "./".
type sourceFiles map[string]string

// deployArgs writes the files, and returns the stoke arguments that deploy them as a function at /NAME.
func (files sourceFiles) deployArgs(t *testing.T, name string, flags ...string) []string {
	t.Helper()
	path := stoketest.Dir(t, files)
	for file := range files {
		if len(files) == 1 && !strings.HasPrefix(file, "./") {
			path = filepath.Join(path, file)
		}
	}
	return append([]string{"deploy", path, "--name", name, "--url=/" + name}, flags...)
}

// A loadCase is code to deploy with an entry point. want is part of the response, or part of the error if the code must not load.
type loadCase struct {
	name  string
	files sourceFiles
	entry string
	want  string
}

type loadCases []loadCase

// checkResponses deploys each case, and checks that the function responds with want.
func (cases loadCases) checkResponses(t *testing.T, stoke *stoketest.Platform) {
	t.Helper()
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			name := fmt.Sprint("good", i)
			stoke.Run(c.files.deployArgs(t, name, "--entrypoint="+c.entry)...)
			stoke.Get("/"+name).Expect(t, 200, c.want)
		})
	}
}

// checkLoadErrors checks that deploying each case fails with want, and that the error reveals no path on the server.
func (cases loadCases) checkLoadErrors(t *testing.T, stoke *stoketest.Platform) {
	t.Helper()
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			name := fmt.Sprint("bad", i)
			stderr := stoke.Fail(c.files.deployArgs(t, name, "--entrypoint="+c.entry)...)
			stoketest.Contains(t, stderr, c.want)
			if strings.Contains(stderr, stoke.CodeDir) {
				t.Errorf("%q names a file on the server", stderr)
			}
		})
	}
}

// A functionChecker checks one deployed function for the behavior that every runtime must have.
type functionChecker struct {
	*stoketest.Platform
	function string
}

// awaitLog waits until the function's log contains all the texts, and returns the log.
func (p functionChecker) awaitLog(t *testing.T, texts ...string) (log string) {
	t.Helper()
	stoketest.Eventually(t, fmt.Sprintf("the log of %s has %q", p.function, texts), func() bool {
		log = p.Run("fn", "log", p.function, "--recordcount=200")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(log, text) })
	})
	return log
}

// checkErrorIsPrivate checks that a request to path fails with 500, and that a public caller sees no details.
// The texts in trace must appear in the function's log and in the output of `stoke fn test`.
func (p functionChecker) checkErrorIsPrivate(t *testing.T, path string, trace ...string) {
	t.Helper()
	public := p.Get("/"+p.function+path).Expect(t, 500, "")
	if public.Body != "Internal Server Error" || public.Header.Get("X-Stoke-Error") != "" {
		t.Errorf("a public caller got %q with %v", public.Body, public.Header)
	}
	if log := p.awaitLog(t, trace...); strings.Contains(log, p.CodeDir) {
		t.Errorf("the log names a file on the server:\n%s", log)
	}
	stoketest.Contains(t, p.Fail("fn", "test", p.function, "--subpath", path), trace...)
}

// checkStreamAborts checks that a response which fails midway does not look complete to the client.
// The texts in trace must appear in the function's log.
func (p functionChecker) checkStreamAborts(t *testing.T, path string, trace ...string) {
	t.Helper()
	if r := p.Get("/" + p.function + path); r.Err == nil && r.Status == http.StatusOK {
		t.Errorf("got %q as a whole answer", r.Body)
	}
	p.awaitLog(t, trace...)
}

// checkStreaming checks that a response is streamed. The function must send "first", fetch the URL in the Gate header,
// and then send "last". meanwhile is called after "first" has arrived and before the gate opens.
func (p functionChecker) checkStreaming(t *testing.T, path string, meanwhile func()) {
	t.Helper()
	gate := p.NewGate(t)
	req := p.Request(http.MethodGet, "/"+p.function+path, nil, "Gate: "+gate.URL)
	resp, err := p.HTTP.Do(req)
	stoketest.Must(t, err)
	defer resp.Body.Close()
	first := make([]byte, len("first"))
	_, err = io.ReadFull(resp.Body, first)
	stoketest.Must(t, err)
	meanwhile()
	gate.Open()
	rest, err := io.ReadAll(resp.Body)
	if got := string(first) + string(rest); err != nil || got != "firstlast" {
		t.Fatalf("got %q (error: %v), want firstlast", got, err)
	}
}

// terminate sends SIGTERM to the function's only instance.
func (p functionChecker) terminate(t *testing.T) {
	t.Helper()
	instances := p.InstanceNames(p.function)
	if len(instances) != 1 {
		t.Fatalf("got %v, want one instance", instances)
	}
	p.Terminate(instances[0])
}

// checkDrain sends SIGTERM to the instance in the middle of a streamed response. It checks that the response completes,
// that the instance logs the lines in order and exits, and that a new instance serves the next request.
func (p functionChecker) checkDrain(t *testing.T, lines ...string) {
	t.Helper()
	p.checkStreaming(t, "", func() { p.terminate(t) })
	log := p.awaitLog(t, lines...)
	if !slices.IsSortedFunc(lines, func(a, b string) int { return strings.Index(log, a) - strings.Index(log, b) }) {
		t.Errorf("got the log\n%s\nwant the order %q", log, lines)
	}
	stoketest.Eventually(t, "the instance has ended", func() bool { return len(p.Instances(p.function)) == 0 })
	p.checkStreaming(t, "", func() {})
}

// A responseCase is a path and its expected response. body is the whole body. Headers that are not listed are ignored.
type responseCase struct {
	name, path string
	status     int
	body       string
	headers    http.Header
}

func (p functionChecker) checkResponses(t *testing.T, cases []responseCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			r := p.Get("/"+p.function+c.path).Expect(t, c.status, c.body)
			if strings.TrimSpace(r.Body) != c.body {
				t.Errorf("got %q, want %q", r.Body, c.body)
			}
			for name, want := range c.headers {
				if got := r.Header.Values(name); !slices.Equal(got, want) {
					t.Errorf("got %s %q, want %q", name, got, want)
				}
			}
		})
	}
}

// checkEcho checks that the function returns request bodies unchanged, whether they have a Content-Length or are chunked.
func (p functionChecker) checkEcho(t *testing.T, path, contentType string) {
	t.Helper()
	for _, body := range []string{"", "x", strings.Repeat("\x00\xff\r\n0\r\n\r\n", 300_000)} {
		for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} {
			r := p.Do(p.Request(http.MethodPost, "/"+p.function+path, reader, "Content-Type: "+contentType))
			if r.Expect(t, 200, "").Body != body {
				t.Errorf("sent %d bytes of %s from a %T, and %d others came back", len(body), contentType, reader, len(r.Body))
			}
		}
	}
}
