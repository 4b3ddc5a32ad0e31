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
)

// This file installs the helper programs that sandboxes run: the agent, and the hosts for Go plugins.
// Each program is put in runtimesDir when it is first needed.

// A programInstaller makes sure that each helper program is installed only once.
type programInstaller struct {
	// states maps the name of a program to its *installState.
	states sync.Map
}

// An installState records whether one of Stoke's helper programs, such as the agent, has been written to the data directory.
type installState struct {
	// lock is held by the goroutine that installs the program, and guards isInstalled.
	// It is a channel rather than a mutex, so that a goroutine can stop waiting when its context ends.
	lock        chan struct{}
	isInstalled bool
}

// ensure calls install, unless an earlier install of the named program has succeeded. Calls with the same name take turns.
func (p *programInstaller) ensure(ctx context.Context, name string, install func() error) error {
	entry, _ := p.states.LoadOrStore(name, &installState{lock: make(chan struct{}, 1)})
	state := entry.(*installState)
	select {
	case state.lock <- struct{}{}:
		defer func() { <-state.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if state.isInstalled {
		return nil
	}
	if err := install(); err != nil {
		return err
	}
	state.isInstalled = true
	return nil
}

// useAgent makes the agent the program of cmd, and installs the agent if that has not been done yet.
// mode is the agent's argument: "build", or the name of the runtime that it acts as.
func (d *Driver) useAgent(cmd *pendingCommand, mode string) error {
	cmd.Path = filepath.Join(d.runtimesDirInside(), agent.Name)
	cmd.Args = []string{cmd.Path, mode}
	return d.ensureAgent()
}

func (d *Driver) ensureAgent() error {
	return d.programs.ensure(context.Background(), agent.Name, func() error {
		return agent.Install(filepath.Join(d.dir, runtimesDir))
	})
}

// ensurePluginHost builds the host program that loads a Go plugin, if the code at codePath is a plugin
// and its host has not been built yet.
func (d *Driver) ensurePluginHost(ctx context.Context, goTool, codePath string) error {
	// An error is ignored here, because the runtime itself reports code that it cannot run.
	program, _ := agent.FindGoProgram(codePath)
	if !program.Plugin {
		return nil
	}
	return d.programs.ensure(ctx, program.PluginHostName()+program.GoVersion, func() error {
		return d.buildPluginHost(ctx, goTool, program)
	})
}

// buildPluginHost compiles a plugin's host program. The server's version of Go must be the version that built the plugin.
// The compiler runs outside any sandbox, because it compiles only Stoke's own source.
func (d *Driver) buildPluginHost(ctx context.Context, goTool string, plugin agent.GoProgram) error {
	serverVersion, err := d.runGo(ctx, goTool, "env", "GOVERSION")
	if err != nil {
		return err
	}
	if serverVersion != plugin.GoVersion {
		const format = "the plugin was built with %.40s, and the server has %s; build it with the server's version, or deploy its source"
		return &pool.CodeError{Message: fmt.Sprintf(format, plugin.GoVersion, serverVersion)}
	}
	const goMod = "module github.com/stokefn/stoke/runtimes\ngo 1.22\n"
	if err := os.WriteFile(filepath.Join(d.dir, runtimesDir, "go.mod"), []byte(goMod), 0o644); err != nil {
		return err
	}
	trimPath := fmt.Sprint("-trimpath=", plugin.TrimPath)
	_, err = d.runGo(ctx, goTool, "build", trimPath, agent.NoDebugInfo, "-ldflags=-w", "-o", plugin.PluginHostName(), "./go/pluginhost")
	return err
}

// runGo runs the go command in runtimesDir with cgo enabled, and returns its output.
func (d *Driver) runGo(ctx context.Context, goTool string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, goTool, args...)
	cmd.Dir = filepath.Join(d.dir, runtimesDir)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1", "GOFLAGS=-buildvcs=false", "GOTOOLCHAIN=local", "GOWORK=off")
	if _, err := os.UserCacheDir(); err != nil {
		cmd.Env = append(cmd.Env, "GOCACHE="+filepath.Join(d.buildCache.dir, ".plugin-host"))
	}
	output, err := cmd.CombinedOutput()
	if err != nil && ctx.Err() == nil {
		const format = "a Go plugin needs Go and a C compiler on the server (%v: %.500s); deploy its source instead"
		err = &pool.CodeError{Message: fmt.Sprintf(format, err, output)}
	}
	return strings.TrimSpace(string(output)), err
}
