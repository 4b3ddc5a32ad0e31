package local

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stokefn/stoke/internal/backend/local/sandbox"
	"github.com/stokefn/stoke/internal/backend/local/supervisor"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// inherited are the server's variables that functions get: those that say where
// programs, libraries, certificates and proxies are. The rest may be secrets.
var inherited = []string{
	"PATH", "HOME", "USER", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
	"NODE_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "VIRTUAL_ENV",
}

// A launch is a command that is being put together.
type launch struct {
	supervisor.Command
	variables map[string]string
	// needs are the paths that it reads, beside the machine's.
	needs []string
}

// plan prepares the process's address and returns what to run.
func (p *process) plan(ctx context.Context, id string, madeFor *pool.Workload) (*launch, error) {
	l := &launch{Command: supervisor.Command{Dir: p.tempInside()}, variables: p.variables(madeFor)}
	if p.builtIn != nil {
		return l, p.builtInCommand(ctx, l, id)
	}
	return l, p.customCommand(ctx, l)
}

// enclose finishes a command, and puts it in a sandbox that adjust may change.
func (p *process) enclose(l *launch, adjust func(*sandbox.Spec)) supervisor.Command {
	for _, name := range slices.Sorted(maps.Keys(l.variables)) {
		l.Env = append(l.Env, name+"="+l.variables[name])
	}
	d := p.driver
	if !d.walls.on {
		return l.Command
	}
	spec := p.sandbox(d.visible(l.needs))
	adjust(&spec)
	return spec.Wrap(l.Command)
}

func (p *process) sandbox(visible []string) sandbox.Spec {
	spec := p.driver.sandboxFor(p.dir, visible)
	spec.Temp = p.tempInside()
	spec.Hostname, spec.Cgroups, spec.Processes = p.name, p.cgroup.Entrances(), p.processes.Max
	return spec
}

// visible returns the paths that a sandbox shows, given those that its program needs.
func (d *Driver) visible(needs []string) []string {
	if !d.walls.Namespaces {
		needs = slices.Concat(needs, resolverPaths)
	}
	return showable(slices.Concat(machinePaths(), d.opts.Readable, needs), d.hidden)
}

// machineVariables returns those that are the same whatever the process is for.
func (p *process) machineVariables() map[string]string {
	d, variables := p.driver, map[string]string{}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			variables[name] = value
		}
	}
	variables["TMPDIR"], variables["HOSTNAME"] = p.tempInside(), p.name
	if home := variables["HOME"]; d.walls.on {
		// Python would look for what `pip install --user` brought under the new home.
		variables["HOME"], variables["PYTHONUSERBASE"] = variables["TMPDIR"], cmp.Or(variables["PYTHONUSERBASE"], filepath.Join(home, ".local"))
	}
	return variables
}

func (p *process) variables(madeFor *pool.Workload) map[string]string {
	d, variables := p.driver, p.machineVariables()
	if container := p.env.Spec.Runtime.Container; container != nil {
		maps.Copy(variables, kind.Literals(container.Env))
	}
	if madeFor != nil {
		maps.Copy(variables, madeFor.Variables)
	}
	maps.Copy(variables, d.opts.Variables(p.env.Namespace))
	maps.Copy(variables, pool.PathVariables(func(dir string) string { return d.inside(p.dir, dir) }))
	return variables
}

// interpret has the command run an interpreter, which its children then find first.
func (p *process) interpret(ctx context.Context, l *launch, rt *runtimes.Runtime) error {
	found, err := p.driver.interpreters.find(ctx, rt)
	if err != nil {
		return err
	}
	l.Path, l.needs = found.path, append(l.needs, found.paths()...)
	l.variables["PATH"] = filepath.Dir(found.path) + string(filepath.ListSeparator) + l.variables["PATH"]
	return nil
}

// builtInCommand hands the runtime a socket that already listens, so the first
// request can be sent at once and is answered when the runtime is ready.
func (p *process) builtInCommand(ctx context.Context, l *launch, id string) error {
	var err error
	if p.builtIn.Interpreted {
		err = p.interpret(ctx, l, p.builtIn)
		l.Args = []string{l.Path, filepath.Join(p.driver.runtimesInside(), p.builtIn.Name)}
	} else {
		err = p.driver.runAgent(l, p.builtIn.Name)
	}
	if err != nil {
		return err
	}

	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(p.driver.sockets, id)})
	if err != nil {
		return err
	}
	defer listener.Close()
	listener.SetUnlinkOnClose(false)
	p.address = pool.Address{Network: "unix", Addr: listener.Addr().String()}
	p.driver.addresses.Store(p.address, p.name)
	socket, err := listener.File()
	if err != nil {
		return err
	}
	l.Files, l.variables["STOKE_LISTEN_FD"] = []*os.File{socket}, "3"
	return nil
}

func (p *process) customCommand(ctx context.Context, l *launch) (err error) {
	container := p.env.Spec.Runtime.Container
	if l.variables["PORT"], err = p.pickPort(); err != nil {
		return err
	}
	var references []string
	for name, value := range l.variables {
		references = append(references, "$("+name+")", value)
	}
	expand := strings.NewReplacer(references...)
	written := slices.Concat(container.Command, container.Args)
	for _, arg := range written {
		l.Args = append(l.Args, expand.Replace(arg))
	}
	l.Dir = cmp.Or(container.WorkingDir, l.Dir)

	if rt := runtimes.ForInterpreter(l.Args[0]); rt != nil {
		err = p.interpret(ctx, l, rt)
		l.Args[0] = l.Path
	} else if l.Path, err = exec.LookPath(l.Args[0]); err == nil {
		l.Path, err = filepath.Abs(l.Path)
	}
	// What an operator names is shown. That goes by the words as written, since a
	// function's variables could make them anything.
	if !kind.IsLimited(p.env) {
		program, _ := exec.LookPath(written[0])
		l.needs = slices.Concat(l.needs, written, []string{program, container.WorkingDir})
	}
	return err
}

// pickPort finds a free port that no other runtime is about to listen on.
func (p *process) pickPort() (string, error) {
	for range 100 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
		if err := listener.Close(); err != nil {
			return "", err
		}
		if _, taken := p.driver.addresses.LoadOrStore(loopbackAddress(port), p.name); !taken {
			p.address, p.port = loopbackAddress(port), port
			return strconv.Itoa(int(port)), nil
		}
	}
	return "", errors.New("no port is free")
}
