package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/runtimes"
)

// This file makes the programs that sandboxes run beside the runtimes' sources, each when it is first needed.

// programs remembers which exist.
type programs struct{ made sync.Map }

// A program is made by the first who holds its lock, which is a channel so that the rest can give up.
type program struct {
	lock chan struct{}
	made bool
}

func (p *programs) ensure(ctx context.Context, name string, produce func() error) error {
	known, _ := p.made.LoadOrStore(name, &program{lock: make(chan struct{}, 1)})
	one := known.(*program)
	select {
	case one.lock <- struct{}{}:
		defer func() { <-one.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if one.made {
		return nil
	}
	err := produce()
	one.made = err == nil
	return err
}

// runAgent has a command run the agent, in a part.
func (d *Driver) runAgent(l *launch, part string) error {
	l.Path = filepath.Join(d.runtimesInside(), agent.Name)
	l.Args = []string{l.Path, part}
	return d.programs.ensure(context.Background(), agent.Name, func() error { return agent.Install(filepath.Join(d.dir, runtimesDir)) })
}

// hostPlugin builds the program that loads a Go function, if that is a plugin. Only
// Stoke's own source is compiled, so that takes no sandbox.
func (d *Driver) hostPlugin(ctx context.Context, code string) error {
	plugin, _ := agent.FindGoProgram(code) // the runtime says what is wrong with anything else
	if !plugin.Plugin {
		return nil
	}
	module := filepath.Join(d.dir, runtimesDir)
	toolchain := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, runtimes.Go.Tool, args...)
		cmd.Dir, cmd.Env = module, append(os.Environ(), "CGO_ENABLED=1", "GOFLAGS=-buildvcs=false", "GOTOOLCHAIN=local", "GOWORK=off")
		if _, err := os.UserCacheDir(); err != nil {
			cmd.Env = append(cmd.Env, "GOCACHE="+filepath.Join(d.buildCache.dir, ".plugin-host"))
		}
		out, err := cmd.CombinedOutput()
		if err != nil && ctx.Err() == nil {
			err = &pool.CodeError{Message: fmt.Sprintf("a Go plugin needs Go and a C compiler on the server (%v: %.500s); deploy its source instead", err, out)}
		}
		return strings.TrimSpace(string(out)), err
	}
	return d.programs.ensure(ctx, plugin.HostName()+plugin.GoVersion, func() error {
		if installed, err := toolchain("env", "GOVERSION"); err != nil {
			return err
		} else if installed != plugin.GoVersion {
			return &pool.CodeError{Message: fmt.Sprintf("the plugin was built with %.40s, and the server has %s; build it with that, or deploy its source", plugin.GoVersion, installed)}
		}
		if err := os.WriteFile(filepath.Join(module, "go.mod"), []byte("module github.com/stokefn/stoke/runtimes\ngo 1.22\n"), 0o644); err != nil {
			return err
		}
		_, err := toolchain("build", fmt.Sprint("-trimpath=", plugin.TrimPath), agent.NoDebugInfo, "-ldflags=-w", "-o", plugin.HostName(), "./go/pluginhost")
		return err
	})
}
