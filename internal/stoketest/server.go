package stoketest

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/datadir"
)

// A Server is a running `stoke serve`, from the stoke on PATH.
type Server struct {
	datadir.Contact
	DataDir string
	Client  *client.Client
	// HTTP follows no redirect and undoes no compression.
	HTTP *http.Client

	tb     testing.TB
	env    []string
	flags  []string
	log    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs a server with extra flags until the test ends.
func Start(tb testing.TB, flags ...string) *Server {
	tb.Helper()
	return StartWith(tb, nil, flags...)
}

// StartWith is Start with extra variables, as KEY=VALUE, for the server.
func StartWith(tb testing.TB, env []string, flags ...string) *Server {
	tb.Helper()
	dir := tb.TempDir()
	s := &Server{DataDir: filepath.Join(dir, "data"), tb: tb, env: env, flags: flags, log: filepath.Join(dir, "server.log")}
	s.HTTP = &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true, ExpectContinueTimeout: patience},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       patience,
	}
	tb.Cleanup(func() {
		if s.cmd != nil {
			s.Stop()
		}
		log, _ := os.ReadFile(s.log)
		if bytes.Contains(log, []byte("DATA RACE")) || bytes.Contains(log, []byte("panic")) || tb.Failed() {
			tb.Errorf("the server's log:\n%s", log)
		}
	})
	s.Launch()
	return s
}

// Launch starts the server again after Stop or Kill, on new ports.
func (s *Server) Launch() {
	s.tb.Helper()
	Must(s.tb, datadir.Unpublish(s.DataDir))
	log, err := os.OpenFile(s.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(s.tb, err)
	defer log.Close()
	cmd := s.Command(append([]string{"serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"}, s.flags...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, s.env...), log, log
	Must(s.tb, cmd.Start())
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Wait reads the outcome
	}()

	Eventually(s.tb, "the server is ready", func() bool {
		select {
		case <-exited:
			s.tb.Fatal("the server did not start")
		default:
		}
		s.Contact, err = datadir.ReadContact(s.DataDir)
		return err == nil
	})
	s.Client, err = client.New(client.Config{Server: s.API, Token: s.Token})
	Must(s.tb, err)
}

// Signal sends the server a signal.
func (s *Server) Signal(sig os.Signal) { Must(s.tb, s.cmd.Process.Signal(sig)) }

// Wait returns how the server ended.
func (s *Server) Wait() *os.ProcessState {
	<-s.exited
	state := s.cmd.ProcessState
	s.cmd = nil
	return state
}

// Stop drains the server, which must end cleanly.
func (s *Server) Stop() {
	s.tb.Helper()
	s.HTTP.CloseIdleConnections()
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // if it has ended already, its status says how
	if state := s.Wait(); !state.Success() {
		s.tb.Errorf("the server ended with %v", state)
	}
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	s.Signal(syscall.SIGKILL)
	s.Wait()
}

// Command returns a stoke command that reaches this server, and no other.
func (s *Server) Command(args ...string) *exec.Cmd {
	cmd := exec.Command("stoke", args...)
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "STOKE_") && !strings.HasPrefix(v, "FISSION_") {
			cmd.Env = append(cmd.Env, v)
		}
	}
	cmd.Env = append(cmd.Env, "STOKE_DATA_DIR="+s.DataDir, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Try runs a stoke command, and returns its output and whether it succeeded.
func (s *Server) Try(args ...string) (stdout, stderr string, ok bool) {
	s.tb.Helper()
	var out, errOut strings.Builder
	cmd := s.Command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	err := cmd.Run()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		s.tb.Fatal(err)
	}
	return out.String(), errOut.String(), err == nil
}

// Run runs a stoke command that must succeed, and returns its stdout, trimmed.
func (s *Server) Run(args ...string) string {
	s.tb.Helper()
	stdout, stderr, ok := s.Try(args...)
	if !ok {
		s.tb.Fatalf("stoke %s failed:\n%s", strings.Join(args, " "), stderr)
	}
	return strings.TrimSpace(stdout)
}

// Fail runs a stoke command that must fail, and returns its stderr.
func (s *Server) Fail(args ...string) string {
	s.tb.Helper()
	stdout, stderr, ok := s.Try(args...)
	if ok {
		s.tb.Fatalf("stoke %s succeeded:\n%s%s", strings.Join(args, " "), stdout, stderr)
	}
	return stderr
}

// Apply applies YAML.
func (s *Server) Apply(yaml string) {
	s.tb.Helper()
	s.Run("apply", "-f", File(s.tb, "resources.yaml", yaml))
}

// Create makes a function of one file, as `fn create` does, that takes every
// method at and below /NAME. The file is NAME.js or NAME.py.
func (s *Server) Create(filename, code string, flags ...string) {
	s.tb.Helper()
	name := strings.TrimSuffix(filename, filepath.Ext(filename))
	s.Run(append([]string{"fn", "create", name, "--code", File(s.tb, filename, code), "--prefix", "/" + name, "--method", "ANY"}, flags...)...)
}

// Instances lists a function's live instances, in the default namespace.
func (s *Server) Instances(function string) []v1.Instance {
	s.tb.Helper()
	instances, err := s.Client.Instances(s.tb.Context(), "default", client.InstanceOptions{Function: function})
	Must(s.tb, err)
	return instances
}

// Warm counts an environment's warm runtimes, in the default namespace.
func (s *Server) Warm(environment string) int {
	s.tb.Helper()
	n := 0
	for _, in := range s.Instances("") {
		if in.Environment == environment && in.State == v1.InstanceWarm {
			n++
		}
	}
	return n
}

// A Response is a whole answer. One that did not come has only Err.
type Response struct {
	Status int
	Header http.Header
	Body   string
	Err    error
}

// Request returns a request to the router. Headers are given as "Name: value".
func (s *Server) Request(method, path string, body io.Reader, headers ...string) *http.Request {
	req, err := http.NewRequestWithContext(s.tb.Context(), method, s.Router+path, body)
	if err != nil {
		panic(err) // a mistake in the test, which may not be on its own goroutine
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Add(name, value); name == "Host" {
			req.Host = value
		}
	}
	return req
}

// Do sends a request and reads the answer. Any goroutine may call it.
func (s *Server) Do(req *http.Request) Response {
	resp, err := s.HTTP.Do(req)
	if err != nil {
		return Response{Err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Response{resp.StatusCode, resp.Header, string(body), err}
}

// Get sends a GET to the router.
func (s *Server) Get(path string, headers ...string) Response {
	return s.Do(s.Request(http.MethodGet, path, nil, headers...))
}

// Post sends a POST to the router.
func (s *Server) Post(path, body string, headers ...string) Response {
	return s.Do(s.Request(http.MethodPost, path, strings.NewReader(body), headers...))
}

// Expect ends the test unless the answer has a status, and contains a text.
func (r Response) Expect(tb testing.TB, status int, text string) Response {
	tb.Helper()
	if r.Err != nil || r.Status != status || !strings.Contains(r.Body, text) {
		tb.Fatalf("got %d %.300q (error: %v), want %d with %q", r.Status, r.Body, r.Err, status, text)
	}
	return r
}
