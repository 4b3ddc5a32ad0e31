package local

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sandbox"
	"github.com/stokefn/stoke/internal/backend/local/supervisor"
	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

const noSystemPackages = "a build on one machine cannot install system packages. Install them on the server, where builds and functions see them, and take this step out"

// buildProcesses is how many times an instance's processes a build may have. Compilers start some for each core.
const buildProcesses = 16

// buildSettings begin the names of the server's variables that builds get too: where packages come from.
var buildSettings = []string{"NPM_CONFIG_", "npm_config_", "YARN_", "PIP_", "GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOINSECURE"}

// Recipe implements [builder.Runner].
func (d *Driver) Recipe(env *v1.Environment) (string, error) {
	rt := builtIn(env)
	if image := env.Spec.Builder.Image; image != "" {
		if rt = runtimes.ForBuilderImage(image); rt == nil {
			return "", fmt.Errorf("builder image %s needs Kubernetes; on one machine leave it out for the built-in builder", image)
		}
	}
	if rt == nil {
		return "", nil
	} else if _, err := exec.LookPath(rt.Tool); err != nil && rt.Tool != "" {
		return "", fmt.Errorf("%s is not installed, or not on the server's PATH", rt.Tool)
	}
	return rt.Name, nil
}

// Stage implements [builder.Runner]. It unpacks into the cache, so that the first request need not.
func (d *Driver) Stage(ctx context.Context, env *v1.Environment, namespace, sum string) {
	code := fetcher.Code{Namespace: namespace, Sum: sum, Packed: env.Spec.KeepArchive}
	if _, release, err := d.cache.Acquire(ctx, code); err == nil { // or the load tries again, and says why
		release()
	}
}

// WithBuilder implements [builder.Runner]. Each build has a sandbox of its own.
func (d *Driver) WithBuilder(ctx context.Context, env *v1.Environment, note func(string), work func(io.ReadWriter) error) error {
	id := strings.ToLower(rand.Text()[:idLength])
	p := &process{driver: d, env: env, name: "build-" + id, processes: d.limits.InstanceProcesses}
	p.nameDirs()
	p.processes.Max *= buildProcesses
	defer p.cleanUp()
	cache, release, err := d.buildCache.acquire(env.Namespace)
	if err != nil {
		return err
	}
	defer release()
	memory := corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(d.limits.BuildMemory.Max, resource.BinarySI)}
	if err := errors.Join(p.prepare(id, memory), os.Mkdir(filepath.Join(p.dir, workDir), 0o755)); err != nil {
		return err
	}
	return p.converse(ctx, func(files []*os.File) error { return p.startBuilder(ctx, cache, files, note) }, work)
}

// buildSettingVariables returns those of the server's variables that buildSettings names.
func buildSettingVariables() map[string]string {
	variables := map[string]string{}
	for _, v := range os.Environ() {
		name, value, _ := strings.Cut(v, "=")
		if isBuildSetting(name) {
			variables[name] = value
		}
	}
	return variables
}

func isBuildSetting(name string) bool {
	return slices.ContainsFunc(buildSettings, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// startBuilder starts the agent in a sandbox, with some files as its descriptors from 1 up.
func (p *process) startBuilder(ctx context.Context, cache string, files []*os.File, note func(string)) error {
	d := p.driver
	l := launch{Command: supervisor.Command{Dir: "/", Files: files}, variables: p.machineVariables()}
	for name, value := range buildSettingVariables() {
		l.variables[name], l.needs = value, append(l.needs, pathsIn(value)...)
	}
	for _, value := range d.opts.BuildVariables {
		l.needs = append(l.needs, pathsIn(value)...)
	}
	if own := p.env.Spec.Builder.Container; own != nil {
		maps.Copy(l.variables, kind.Literals(own.Env))
	}
	// A script for one language often calls another's tools.
	for _, rt := range runtimes.All {
		if _, err := exec.LookPath(rt.Tool); err == nil {
			_ = p.interpret(ctx, &l, rt) // the build says so if it needs one that is broken
		}
	}

	writable := []sandbox.Mount{{Source: filepath.Join(p.dir, workDir), Target: d.inside(p.dir, workDir)}, {Source: cache, Target: cache}}
	if d.walls.Namespaces {
		writable[1].Target = "/cache"
	}
	config, err := json.Marshal(agent.Config{Work: writable[0].Target, Cache: writable[1].Target, Temp: p.temp, NoSystemPackages: noSystemPackages})
	l.variables[agent.Variable] = string(config)
	if err := errors.Join(err, d.runAgent(&l, "build")); err != nil {
		return err
	}
	err = p.startChild(ctx, &l, note, func(l *launch) (*supervisor.Process, error) {
		return d.supervisor.Start(p.enclose(l, func(spec *sandbox.Spec) {
			// One user for a namespace's builds lets each use what the last left in the cache.
			spec.Writable, spec.User = writable, 1+int(crc32.ChecksumIEEE([]byte(p.env.Namespace))>>1)
		}))
	})
	if err != nil {
		return fmt.Errorf("%w: %w", builder.ErrInterrupted, err)
	}
	return nil
}

// pathsIn returns the files that one of the operator's settings may name.
func pathsIn(setting string) (paths []string) {
	for word := range strings.FieldsFuncSeq(setting, func(c rune) bool { return strings.ContainsRune(" ,|", c) }) {
		paths = append(paths, strings.TrimPrefix(word, "file://"))
	}
	return paths
}

// converse runs the agent for as long as work talks to it.
func (p *process) converse(ctx context.Context, start func([]*os.File) error, work func(io.ReadWriter) error) error {
	var ends [3][2]*os.File
	for i := range ends {
		var err error
		if ends[i][0], ends[i][1], err = os.Pipe(); err != nil {
			return err
		}
		defer closeAll(ends[i][:])
	}
	diagnostics, jobs, reports := ends[0], ends[1], ends[2]
	files := []*os.File{diagnostics[1], diagnostics[1], jobs[0], reports[1]}
	if err := start(files); err != nil {
		return err
	}
	closeAll(files)
	p.driver.census.add(p)
	defer p.driver.census.remove(p)
	// SIGTERM lets the agent end its commands, which are groups of their own.
	defer context.AfterFunc(ctx, p.terminate)()
	defer context.AfterFunc(ctx, func() { closeAll([]*os.File{jobs[1], reports[0]}) })()

	err := work(struct {
		io.Reader
		io.Writer
	}{reports[0], jobs[1]})
	if !errors.Is(err, agent.ErrLost) {
		p.terminate()
	}
	select {
	case <-p.child.Done:
	case <-time.After(lastWords):
		p.child.Signal(syscall.SIGKILL)
		<-p.child.Done
	}

	why := p.killedFor.Load()
	switch {
	case err == nil:
	case p.cgroup.RanOutOfMemory() || (why != nil && *why == p.outOfMemory()):
		return fmt.Errorf("it ran out of memory, at %s (the server's --%s)", &p.driver.limits.BuildMemory, p.driver.limits.BuildMemory.Flag)
	case why != nil:
		return errors.New("it " + *why)
	case errors.Is(err, agent.ErrLost):
		_ = diagnostics[0].SetReadDeadline(time.Now().Add(lastWords))
		said, _ := io.ReadAll(io.LimitReader(diagnostics[0], 2<<10))
		return errors.New(strings.TrimSuffix("its builder "+p.child.Ending+": "+strings.TrimSpace(string(said)), ": "))
	}
	return err
}
