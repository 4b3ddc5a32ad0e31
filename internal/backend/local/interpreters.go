package local

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"

	"github.com/stokefn/stoke/runtimes"
)

// An interpreter holds the real path of a runtime's interpreter or compiler, and the directories of its libraries.
//
// The program that PATH finds is often a version manager's wrapper script. Such a script can take longer
// to start than the interpreter itself, and does not work in a sandbox.
type interpreter struct {
	path      string
	libraries []string
}

// An interpreterCache remembers the interpreter of each runtime for as long as the interpreter's file exists.
type interpreterCache struct {
	mu        sync.Mutex
	byRuntime map[*runtimes.Runtime]interpreter
}

// find returns a runtime's interpreter. If it is not cached, find runs the runtime's tool, which prints its own paths.
func (c *interpreterCache) find(ctx context.Context, runtime *runtimes.Runtime) (interpreter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached := c.byRuntime[runtime]; exists(cached.path) {
		return cached, nil
	}

	output, err := exec.CommandContext(ctx, runtime.Tool, runtime.Locate...).Output()
	if exitErr, ok := errors.AsType[*exec.ExitError](err); ok {
		return interpreter{}, fmt.Errorf("%s does not run: %w: %s", runtime.Tool, err, strings.TrimSpace(string(exitErr.Stderr)))
	}
	if err != nil {
		return interpreter{}, err
	}
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	found := interpreter{path: lines[0], libraries: lines[1:]}
	if c.byRuntime == nil {
		c.byRuntime = map[*runtimes.Runtime]interpreter{}
	}
	c.byRuntime[runtime] = found
	return found, nil
}
