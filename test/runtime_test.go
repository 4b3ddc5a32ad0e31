package test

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

// runtimeFiles are a function's files. A lone file is deployed as such, unless
// its name starts with "./".
type runtimeFiles map[string]string

// deploy returns the arguments that deploy the files as a function at /NAME.
func (files runtimeFiles) deploy(t *testing.T, name string, flags ...string) []string {
	t.Helper()
	path := stoketest.Dir(t, files)
	for file := range files {
		if len(files) == 1 && !strings.HasPrefix(file, "./") {
			path = filepath.Join(path, file)
		}
	}
	return append([]string{"deploy", path, "--name", name, "--url=/" + name}, flags...)
}

// A runtimeLoad is code, and what it answers or what is said about it.
type runtimeLoad struct {
	name  string
	files runtimeFiles
	entry string
	want  string
}

type runtimeLoads []runtimeLoad

func (cases runtimeLoads) answer(t *testing.T, s *stoketest.Platform) {
	t.Helper()
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			name := fmt.Sprint("good", i)
			s.Run(c.files.deploy(t, name, "--entrypoint="+c.entry)...)
			s.Get("/"+name).Expect(t, 200, c.want)
		})
	}
}

func (cases runtimeLoads) fail(t *testing.T, s *stoketest.Platform) {
	t.Helper()
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			name := fmt.Sprint("bad", i)
			said := s.Fail(c.files.deploy(t, name, "--entrypoint="+c.entry)...)
			stoketest.Contains(t, said, c.want)
			stoketest.Contains(t, s.Fail("fn", "test", name), c.want)
			if strings.Contains(said, s.CodeDir) {
				t.Errorf("%q names a file on the server", said)
			}
		})
	}
}

// A runtimeProbe checks what every runtime must do, on one function.
type runtimeProbe struct {
	*stoketest.Platform
	function string
}

// logs waits until the function's log holds the texts, and returns it.
func (p runtimeProbe) logs(t *testing.T, texts ...string) (log string) {
	t.Helper()
	stoketest.Eventually(t, fmt.Sprintf("the log of %s has %q", p.function, texts), func() bool {
		log = p.Run("fn", "log", p.function, "--recordcount=200")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(log, text) })
	})
	return log
}

// failsPrivately checks that a path fails, and that only the owner is told how.
func (p runtimeProbe) failsPrivately(t *testing.T, path string, trace ...string) {
	t.Helper()
	public := p.Get("/"+p.function+path).Expect(t, 500, "")
	if public.Body != "Internal Server Error" || public.Header.Get("X-Stoke-Error") != "" {
		t.Errorf("a public caller got %q with %v", public.Body, public.Header)
	}
	if log := p.logs(t, trace...); strings.Contains(log, p.CodeDir) {
		t.Errorf("the log names a file on the server:\n%s", log)
	}
	stoketest.Contains(t, p.Fail("fn", "test", p.function, "--subpath", path), trace...)
}

// breaksOff checks that a stream which fails midway cannot pass for whole.
func (p runtimeProbe) breaksOff(t *testing.T, path string, trace ...string) {
	t.Helper()
	if r := p.Get("/" + p.function + path); r.Err == nil && r.Status == http.StatusOK {
		t.Errorf("got %q as a whole answer", r.Body)
	}
	p.logs(t, trace...)
}

// streams checks that "first" arrives while the function still waits at the
// URL that Gate names, and "last" afterwards. It calls meanwhile in between.
func (p runtimeProbe) streams(t *testing.T, path string, meanwhile func()) {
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

func (p runtimeProbe) terminate(t *testing.T) {
	t.Helper()
	instances := p.Names(p.function)
	if len(instances) != 1 {
		t.Fatalf("got %v, want one instance", instances)
	}
	p.Terminate(instances[0])
}

// drains sends SIGTERM in the middle of a stream, and checks that the function
// then logs the lines in order, ends, and is replaced.
func (p runtimeProbe) drains(t *testing.T, lines ...string) {
	t.Helper()
	p.streams(t, "", func() { p.terminate(t) })
	log := p.logs(t, lines...)
	if !slices.IsSortedFunc(lines, func(a, b string) int { return strings.Index(log, a) - strings.Index(log, b) }) {
		t.Errorf("got the log\n%s\nwant the order %q", log, lines)
	}
	stoketest.Eventually(t, "the instance has ended", func() bool { return len(p.Instances(p.function)) == 0 })
	p.streams(t, "", func() {})
}

// A runtimeAnswer is a path, and the whole of its answer.
type runtimeAnswer struct {
	name, path string
	status     int
	body       string
	headers    http.Header
}

func (p runtimeProbe) answers(t *testing.T, cases []runtimeAnswer) {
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

// echoes checks that bodies come back whole, with a length and in chunks.
func (p runtimeProbe) echoes(t *testing.T, path, contentType string) {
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
