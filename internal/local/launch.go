package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/kind"
	"github.com/stokefn/stoke/internal/local/supervisor"
	"github.com/stokefn/stoke/internal/pool"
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

// command prepares the process's address and returns what to run.
func (p *process) command(ctx context.Context, id string, version *v1.FunctionVersion) (supervisor.Command, error) {
	variables := map[string]string{"TMPDIR": p.dir, "HOSTNAME": p.name}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			variables[name] = value
		}
	}
	container := p.env.Spec.Runtime.Container
	if container != nil {
		maps.Copy(variables, kind.Literals(container.Env))
	}
	if version != nil {
		maps.Copy(variables, kind.Literals(version.Spec.Snapshot.Env))
	}
	maps.Copy(variables, p.driver.opts.Variables(p.env.Namespace))

	cmd := supervisor.Command{Dir: p.dir}
	var err error
	if p.builtIn != nil {
		err = p.builtInCommand(ctx, &cmd, id, variables)
	} else {
		err = p.customCommand(&cmd, container, variables)
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		cmd.Env = append(cmd.Env, name+"="+variables[name])
	}
	return cmd, err
}

// builtInCommand hands the runtime a socket that already listens, so the first
// request can be sent at once and is answered when the runtime is ready.
func (p *process) builtInCommand(ctx context.Context, cmd *supervisor.Command, id string, variables map[string]string) (err error) {
	if cmd.Path, err = p.driver.interpreters.find(ctx, p.builtIn); err != nil {
		return err
	}
	cmd.Args = []string{cmd.Path, filepath.Join(p.driver.dir, "runtimes", p.builtIn.Name)}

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
	cmd.Files, variables["STOKE_LISTEN_FD"] = []*os.File{socket}, "3"
	return nil
}

func (p *process) customCommand(cmd *supervisor.Command, container *corev1.Container, variables map[string]string) (err error) {
	if variables["PORT"], err = p.pickPort(); err != nil {
		return err
	}
	variables["STOKE_USERFUNC"] = p.dir

	var references []string
	for name, value := range variables {
		references = append(references, "$("+name+")", value)
	}
	expand := strings.NewReplacer(references...)
	for _, arg := range slices.Concat(container.Command, container.Args) {
		cmd.Args = append(cmd.Args, expand.Replace(arg))
	}
	if container.WorkingDir != "" {
		cmd.Dir = container.WorkingDir
	}
	if cmd.Path, err = exec.LookPath(cmd.Args[0]); err != nil {
		return err
	}
	cmd.Path, err = filepath.Abs(cmd.Path)
	return err
}

// pickPort finds a free port that no other runtime is about to listen on.
func (p *process) pickPort() (string, error) {
	for range 100 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		address := pool.Address{Network: "tcp", Addr: listener.Addr().String()}
		if err := listener.Close(); err != nil {
			return "", err
		}
		if _, taken := p.driver.addresses.LoadOrStore(address, p.name); !taken {
			p.address = address
			_, port, err := net.SplitHostPort(address.Addr)
			return port, err
		}
	}
	return "", errors.New("no port is free")
}

// interpreters remembers where each interpreter really is. What PATH finds is
// often a version manager's script, which can take longer than the interpreter.
type interpreters struct {
	mu   sync.Mutex
	real map[*runtimes.Runtime]string
}

func (i *interpreters) find(ctx context.Context, rt *runtimes.Runtime) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if _, err := os.Stat(i.real[rt]); err == nil {
		return i.real[rt], nil
	}
	out, err := exec.CommandContext(ctx, rt.Interpreter, rt.Locate...).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("%s does not run: %w: %s", rt.Interpreter, err, strings.TrimSpace(string(failed.Stderr)))
	} else if err != nil {
		return "", err
	}
	if i.real == nil {
		i.real = map[*runtimes.Runtime]string{}
	}
	i.real[rt] = strings.TrimSpace(string(out))
	return i.real[rt], nil
}
