//go:build unix

package binary

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stokefn/stoke/runtimes/go/host"
)

// A function runs a program for each request.
type function struct {
	args []string
	// name is what the program at path is called in messages.
	dir, path, name string
	// running is read-locked by each request, so that orphans are reaped between them.
	running sync.RWMutex
}

// Load is a [host.Loader].
func Load(order host.Order) (http.Handler, error) {
	path, name, f := order.Filepath, cmp.Or(order.Filename, "the script"), &function{dir: filepath.Dir(order.Filepath)}
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		name, err = choose(path, order.FunctionName)
		f.dir, path = path, filepath.Join(path, name)
	}
	if err != nil {
		return nil, err
	}
	f.path, f.name = path, name
	if f.args, err = Command(path, name, os.TempDir()); err != nil {
		return nil, err
	}
	return f, os.Setenv("PATH", os.Getenv("PATH")+":"+f.dir)
}

func (f *function) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := &output{w: w}
	var said lastWords
	log := host.LogOf(r)
	err := f.run(r, out, io.MultiWriter(log, &said))
	log.Flush()
	out.hold()
	_, _ = io.Copy(io.Discard, r.Body) // or a caller that is still sending might miss the answer
	if err != nil {
		fmt.Fprintln(log, "the program failed:", err)
		// The router shows this to the function's owner alone.
		w.Header().Set("X-Stoke-Error", url.PathEscape(strings.ReplaceAll(string(said), f.path, f.name)+f.name+" ended with "+err.Error()))
	}
	out.finish(err == nil)
}

// lastWords keeps the end of what is written to it.
type lastWords []byte

func (l *lastWords) Write(p []byte) (int, error) {
	*l = append(*l, p...)
	*l = (*l)[max(0, len(*l)-2<<10):]
	return len(p), nil
}

func (f *function) run(r *http.Request, out, errOut io.Writer) error {
	defer f.reapOrphans()
	f.running.RLock()
	defer f.running.RUnlock()
	cmd := exec.CommandContext(r.Context(), f.args[0], f.args[1:]...)
	// Where a header and a variable of the function's own have one name, the later wins.
	cmd.Dir, cmd.Env = f.dir, append(variables(r), os.Environ()...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = r.Body, out, errOut
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // some sandboxes allow no groups
		return cmd.Process.Kill()
	}
	cmd.WaitDelay = time.Second // what it left in the background may hold its output open
	if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// reapOrphans does the duty of a sandbox's first process.
func (f *function) reapOrphans() {
	if f.running.TryLock() {
		defer f.running.Unlock()
		for pid := 1; pid > 0; {
			pid, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		}
	}
}

// variables describe a request, as Fission does and as CGI does.
func variables(r *http.Request) []string {
	all := []string{
		"REQUEST_METHOD=" + r.Method, "REQUEST_URI=" + r.RequestURI, "QUERY_STRING=" + r.URL.RawQuery,
		"PATH_INFO=" + strings.ReplaceAll(r.URL.Path, "\x00", "%00"), "HTTP_HOST=" + r.Host,
		"CONTENT_LENGTH=" + strconv.FormatInt(r.ContentLength, 10), "CONTENT_TYPE=" + r.Header.Get("Content-Type"),
	}
	for header, values := range r.Header {
		// Proxy would become HTTP_PROXY, and a name with an underscore could pass for another.
		if name := "HTTP_" + strings.ToUpper(header); header != "Proxy" && !strings.Contains(header, "_") {
			all = append(all, name+"="+values[0], strings.ReplaceAll(name, "-", "_")+"="+values[0])
		}
	}
	return all
}
