//go:build unix

package binary

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stokefn/stoke/runtimes/go/host"
)

// A function is an HTTP handler that runs a program for each request.
type function struct {
	args []string
	dir  string
	path string
	// displayName replaces the program's path in error messages.
	displayName string
	// running is read-locked while a request's program runs. Orphaned processes are reaped only when no request holds the lock.
	running sync.RWMutex
}

// Load returns a handler that runs the program at path, in the working directory dir. Errors refer to the program by displayName.
func Load(dir, path, displayName string) (_ http.Handler, err error) {
	f := &function{dir: dir, path: path, displayName: displayName}
	f.args, err = Command(f.path, f.displayName, os.TempDir())
	if err != nil {
		return nil, err
	}
	return f, os.Setenv("PATH", os.Getenv("PATH")+":"+f.dir)
}

func (f *function) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	stdout := &output{w: w}
	var stderrTail tailBuffer
	log := host.NewRequestLog(r)
	err := f.run(r, stdout, io.MultiWriter(log, &stderrTail))
	log.Flush()
	stdout.markProgramEnded()
	// Drain the request's body, because a caller that is still sending it might miss the response.
	_, _ = io.Copy(io.Discard, r.Body)
	if err != nil {
		fmt.Fprintln(log, "the program failed:", err)
		details := strings.ReplaceAll(string(stderrTail), f.path, f.displayName) + f.displayName + " ended with " + err.Error()
		// The router shows this header only to the function's owner.
		w.Header().Set("X-Stoke-Error", url.PathEscape(details))
	}
	stdout.finish(err == nil)
}

const maxTailBytes = 2 << 10

// A tailBuffer keeps the last maxTailBytes bytes that were written to it.
type tailBuffer []byte

func (b *tailBuffer) Write(p []byte) (int, error) {
	*b = append(*b, p...)
	*b = (*b)[max(0, len(*b)-maxTailBytes):]
	return len(p), nil
}

// run runs the program with the request's body as its stdin. The program is killed if the request is cancelled.
func (f *function) run(r *http.Request, stdout, stderr io.Writer) error {
	defer f.reapOrphans()
	f.running.RLock()
	defer f.running.RUnlock()
	cmd := exec.CommandContext(r.Context(), f.args[0], f.args[1:]...)
	cmd.Dir = f.dir
	// The function's environment variables come last, so that a request header cannot override them.
	cmd.Env = append(requestVariables(r), os.Environ()...)
	cmd.Stdin = r.Body
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error {
		// Some sandboxes forbid signalling a process group, so the program is also killed directly.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		return cmd.Process.Kill()
	}
	// A background process that the program started may keep stdout open after the program exits.
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// reapOrphans collects exited child processes, which the runtime inherits when it is process 1 of a sandbox.
// It does nothing while a request is running, because it could take the exit status of that request's program.
func (f *function) reapOrphans() {
	if !f.running.TryLock() {
		return
	}
	defer f.running.Unlock()
	for {
		pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
	}
}

// requestVariables returns the environment variables that describe a request to the program.
// Each header appears in Fission's spelling (HTTP_USER-AGENT) and in CGI's spelling (HTTP_USER_AGENT).
func requestVariables(r *http.Request) []string {
	variables := []string{
		"REQUEST_METHOD=" + r.Method,
		"REQUEST_URI=" + r.RequestURI,
		"QUERY_STRING=" + r.URL.RawQuery,
		"PATH_INFO=" + strings.ReplaceAll(r.URL.Path, "\x00", "%00"),
		"HTTP_HOST=" + r.Host,
		"CONTENT_LENGTH=" + strconv.FormatInt(r.ContentLength, 10),
		"CONTENT_TYPE=" + r.Header.Get("Content-Type"),
	}
	for header, values := range r.Header {
		// A Proxy header would set HTTP_PROXY, which redirects the program's outgoing requests.
		// A header such as X_User could impersonate the header X-User, since both become HTTP_X_USER.
		if header == "Proxy" || strings.Contains(header, "_") {
			continue
		}
		fissionName := "HTTP_" + strings.ToUpper(header)
		cgiName := strings.ReplaceAll(fissionName, "-", "_")
		variables = append(variables, fissionName+"="+values[0], cgiName+"="+values[0])
	}
	return variables
}
