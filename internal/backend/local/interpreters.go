package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/stokefn/stoke/runtimes"
)

// An interpreter is where a program really is, and where it looks for libraries.
// What PATH finds is often a version manager's script, which can take longer than
// the interpreter, and does not work in a sandbox.
type interpreter struct {
	path      string
	libraries []string
}

// interpreters remembers each for as long as it exists.
type interpreters struct {
	mu    sync.Mutex
	known map[*runtimes.Runtime]interpreter
}

func (i *interpreters) find(ctx context.Context, rt *runtimes.Runtime) (interpreter, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if _, err := os.Stat(i.known[rt].path); err == nil {
		return i.known[rt], nil
	}
	out, err := exec.CommandContext(ctx, rt.Tool, rt.Locate...).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return interpreter{}, fmt.Errorf("%s does not run: %w: %s", rt.Tool, err, strings.TrimSpace(string(failed.Stderr)))
	} else if err != nil {
		return interpreter{}, err
	}
	if i.known == nil {
		i.known = map[*runtimes.Runtime]interpreter{}
	}
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	i.known[rt] = interpreter{lines[0], lines[1:]}
	return i.known[rt], nil
}
