package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sandbox"
	"github.com/stokefn/stoke/internal/backend/local/supervisor"
	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// noSystemPackagesMessage is the error that a build reports when its script tries to install a system package.
const noSystemPackagesMessage = "a build on one machine cannot install system packages. " +
	"Install them on the server, where builds and functions see them, and take this step out"

// buildProcessLimitFactor is how many times more processes a build may have than an instance.
// A build needs more because compilers start several processes for each core.
const buildProcessLimitFactor = 16

// Recipe returns the name of the built-in runtime whose builder an environment uses, or an empty string if there is none.
// It returns an error if this machine cannot build for the environment.
func (d *Driver) Recipe(env *v1.Environment) (string, error) {
	builtIn := builtInRuntime(env)
	if image := env.Spec.Builder.Image; image != "" {
		builtIn = runtimes.ForBuilderImage(image)
		if builtIn == nil {
			return "", fmt.Errorf("builder image %s needs Kubernetes; on one machine leave it out for the built-in builder", image)
		}
	}
	if builtIn == nil {
		return "", nil
	}
	if builtIn.Tool != "" {
		if err := checkInstalled(builtIn.Tool); err != nil {
			return "", err
		}
	}
	return builtIn.Name, nil
}

// DescribeRuntime returns what a build must know about the runtime that will run its result.
func (d *Driver) DescribeRuntime(env *v1.Environment) agent.TargetRuntime {
	builtIn := builtInRuntime(env)
	if builtIn == nil {
		return agent.TargetRuntime{}
	}
	return agent.TargetRuntime{IsBuiltIn: true, OtherInterpreters: d.otherInterpreters.withVersions(builtIn)}
}

// Preload unpacks a built archive into the code cache, so that the function's first request does not wait for that.
// It ignores errors, because a later load unpacks the archive again and reports any failure.
func (d *Driver) Preload(ctx context.Context, env *v1.Environment, namespace, sum string) {
	code := fetcher.Code{Namespace: namespace, Sum: sum, Packed: env.Spec.KeepArchive}
	_, release, err := d.codeCache.Acquire(ctx, code)
	if err == nil {
		release()
	}
}

// WithBuilder starts a build agent in a new sandbox, calls work with a connection to the agent, and then stops the agent.
// The sandbox's firewall calls logLine for each connection that it refuses.
func (d *Driver) WithBuilder(ctx context.Context, env *v1.Environment, logLine func(string), work func(io.ReadWriter) error) error {
	id := newProcessID()
	p := &process{
		driver:       d,
		env:          env,
		name:         "build-" + id,
		processLimit: d.limits.InstanceProcesses,
	}
	p.chooseDirs()
	p.processLimit.Max *= buildProcessLimitFactor
	defer p.cleanUp()
	cacheDir, release, err := d.buildCache.acquire(env.Namespace)
	if err != nil {
		return err
	}
	defer release()
	if err := p.createDirsAndCgroup(id, memoryLimitList(d.limits.BuildMemory.Max)); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(p.dir, buildDirName), 0o755); err != nil {
		return err
	}

	pipes, err := newAgentPipes()
	if err != nil {
		return err
	}
	defer pipes.close()
	if err := p.startAgent(ctx, cacheDir, pipes.agentEnds(), logLine); err != nil {
		return err
	}
	closeAll(pipes.agentEnds()...)
	return p.runBuild(ctx, pipes, work)
}

// A pipe holds both ends of an operating-system pipe.
type pipe struct{ reader, writer *os.File }

// agentPipes are the pipes between the server and a build agent.
type agentPipes struct {
	// output carries the agent's stdout and stderr. The server reads it only if the agent ends unexpectedly.
	output pipe
	// jobs carries the job and its source to the agent.
	jobs pipe
	// reports carries the build's log and result to the server.
	reports pipe
}

func newAgentPipes() (*agentPipes, error) {
	pipes := &agentPipes{}
	for _, each := range []*pipe{&pipes.output, &pipes.jobs, &pipes.reports} {
		reader, writer, err := os.Pipe()
		if err != nil {
			pipes.close()
			return nil, err
		}
		*each = pipe{reader: reader, writer: writer}
	}
	return pipes, nil
}

// agentEnds returns the files that become the agent's descriptors 1 to 4.
func (a *agentPipes) agentEnds() []*os.File {
	return []*os.File{a.output.writer, a.output.writer, a.jobs.reader, a.reports.writer}
}

// close closes both ends of every pipe. An end that is nil or already closed is harmless.
func (a *agentPipes) close() {
	for _, each := range []pipe{a.reports, a.jobs, a.output} {
		closeAll(each.reader, each.writer)
	}
}

// startAgent starts the build agent in a sandbox, with files as its descriptors from 1 up.
func (p *process) startAgent(ctx context.Context, cacheDir string, files []*os.File, logLine func(string)) error {
	d := p.driver
	cmd := p.newBuildCommand(ctx, files)

	workMount := sandbox.Mount{Source: filepath.Join(p.dir, buildDirName), Target: d.pathInside(p.dir, buildDirName)}
	cacheMount := sandbox.Mount{Source: cacheDir, Target: cacheDir}
	if d.layers.Namespaces {
		cacheMount.Target = "/cache"
	}
	config, err := json.Marshal(agent.Config{
		Work:             workMount.Target,
		Cache:            cacheMount.Target,
		Temp:             p.tempDir,
		NoSystemPackages: noSystemPackagesMessage,
	})
	if err != nil {
		return err
	}
	cmd.variables[agent.ConfigVariable] = string(config)
	if err := d.useAgent(cmd, "build"); err != nil {
		return err
	}

	adjustSandbox := func(spec *sandbox.Spec) {
		spec.Writable = []sandbox.Mount{workMount, cacheMount}
		spec.User = buildUser(p.env.Namespace)
	}
	err = p.startChild(ctx, cmd, logLine, func(cmd *pendingCommand) (*supervisor.Process, error) {
		return d.supervisor.Start(p.finishCommand(cmd, adjustSandbox))
	})
	if err != nil {
		return fmt.Errorf("%w: %w", builder.ErrInterrupted, err)
	}
	return nil
}

// buildUser returns the [sandbox.Spec.User] for a namespace's builds, which is always positive.
// All builds of a namespace run as one user, so that each can use the files that earlier builds left in the build cache.
func buildUser(namespace string) int {
	return 1 + int(crc32.ChecksumIEEE([]byte(namespace))>>1)
}

// newBuildCommand returns a command with a build's variables and needed paths. The caller must still set its program.
func (p *process) newBuildCommand(ctx context.Context, files []*os.File) *pendingCommand {
	cmd := &pendingCommand{
		Command:   supervisor.Command{Dir: "/", Files: files},
		variables: p.baseVariables(),
	}
	for name, value := range buildSettingVariables() {
		cmd.variables[name] = value
		cmd.neededPaths = append(cmd.neededPaths, possiblePaths(value)...)
	}
	for _, value := range p.driver.opts.BuildVariables {
		cmd.neededPaths = append(cmd.neededPaths, possiblePaths(value)...)
	}
	if container := p.env.Spec.Builder.Container; container != nil {
		maps.Copy(cmd.variables, kind.LiteralVariables(container.Env))
	}
	// A build gets the tools of every installed language, because a script for one language often runs another language's tools.
	for _, runtime := range runtimes.All {
		if _, err := exec.LookPath(runtime.Tool); err == nil {
			// A broken tool is skipped. If the build needs that tool, the build itself reports the failure.
			_ = p.useInterpreter(ctx, cmd, runtime)
			cmd.neededPaths = append(cmd.neededPaths, packageManagerPaths(runtime)...)
		}
	}
	return cmd
}

// runBuild calls work with a connection to the started agent, and then stops the agent.
// If ctx ends first, it breaks the connection and sends the agent SIGTERM.
func (p *process) runBuild(ctx context.Context, pipes *agentPipes, work func(io.ReadWriter) error) error {
	p.driver.sampler.add(p)
	defer p.driver.sampler.remove(p)
	// The agent gets SIGTERM, not SIGKILL, so that it can kill its commands, which run in separate process groups.
	cancelTerminate := context.AfterFunc(ctx, p.terminate)
	defer cancelTerminate()
	cancelDisconnect := context.AfterFunc(ctx, func() { closeAll(pipes.jobs.writer, pipes.reports.reader) })
	defer cancelDisconnect()

	conn := struct {
		io.Reader
		io.Writer
	}{pipes.reports.reader, pipes.jobs.writer}
	err := work(conn)
	if !errors.Is(err, agent.ErrLost) {
		p.terminate()
	}
	select {
	case <-p.child.Done:
	case <-time.After(exitTimeout):
		p.child.Signal(syscall.SIGKILL)
		<-p.child.Done
	}
	if err != nil {
		return p.classifyBuildError(err, pipes.output.reader)
	}
	return nil
}

// classifyBuildError replaces the error of a failed build with a more exact cause, if the build exceeded a limit
// or its agent ended unexpectedly. Otherwise it returns err. The agent must have ended.
func (p *process) classifyBuildError(err error, agentOutput *os.File) error {
	killReason := p.killReason.Load()
	wasKilledForMemory := killReason != nil && *killReason == p.outOfMemoryReason()
	if p.cgroup.RanOutOfMemory() || wasKilledForMemory {
		memoryLimit := &p.driver.limits.BuildMemory
		return fmt.Errorf("it ran out of memory, at %s (the server's --%s)", memoryLimit, memoryLimit.Flag)
	}
	if killReason != nil {
		return errors.New("it " + *killReason)
	}
	if errors.Is(err, agent.ErrLost) {
		const maxOutputBytes = 2 << 10
		_ = agentOutput.SetReadDeadline(time.Now().Add(exitTimeout))
		output, _ := io.ReadAll(io.LimitReader(agentOutput, maxOutputBytes))
		message := "its builder " + p.child.ExitReason + ": " + strings.TrimSpace(string(output))
		return errors.New(strings.TrimSuffix(message, ": "))
	}
	return err
}
