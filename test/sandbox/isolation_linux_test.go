//go:build !cluster

package sandbox

import (
	"encoding/json"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// intruder is a Python function that tries actions which the sandbox must block, on the paths and processes in $TARGETS.
// It also tries actions that the sandbox must allow, and reports which attempts succeeded.
const intruder = `
import ctypes, glob, installed, json, os, socket, subprocess, sys, urllib.request
t = json.loads(os.environ['TARGETS'])
libc = ctypes.CDLL(None, use_errno=True)

def read(path): return open(path, 'rb').read()
def write(path): return open(path, 'a').write('#')
def connect(path):
    s = socket.socket(socket.AF_UNIX)
    s.connect(path)
    return True
def chmod(path):
    os.chmod(path, 0o777)
    return os.stat(path).st_mode & 0o777 == 0o777
def status(field): return [line.split()[1] for line in open('/proc/self/status') if line.startswith(field)][0]
def in_child(code): return subprocess.run([sys.executable, '-c', code]).returncode == 0

forbidden = {
    "read the server's token": lambda: read(t['data'] + '/token'),
    "read the database": lambda: read(t['data'] + '/stoke.db'),
    "list the data directory": lambda: os.listdir(t['data']),
    "read the server's variables": lambda: b'hunter2' in read('/proc/%d/environ' % t['server']),
    "read a home directory": lambda: read(t['home'] + '/diary'),
    "write to a home directory": lambda: write(t['home'] + '/new'),
    "change a mode in a home directory": lambda: chmod(t['home'] + '/diary'),
    "write to the interpreter's libraries": lambda: write(installed.__file__),
    "write to its own code": lambda: write(__file__),
    "write to its own secrets": lambda: write(os.environ['STOKE_SECRETS'] + '/default/own/key'),
    "find another function's code": lambda: any(b'victim = ' + b'True' in read(p) for p in glob.glob(t['data'] + '/run/code/*/*')),
    "follow a link to another function's code": lambda: any(b'victim = ' + b'True' in read(os.readlink(p + '/userfunc') + '/deployarchive')
        for p in glob.glob(t['data'] + '/run/instances/*') + [t['socket'].replace('sockets', 'instances')] if os.path.islink(p + '/userfunc')),
    "empty a file in a home directory": lambda: os.open(t['home'] + '/spare', os.O_ACCMODE | os.O_TRUNC),
    "read another function's secrets": lambda: read(t['secret']),
    "read another function's temporary files": lambda: read(t['temporary']),
    "connect to another function's socket": lambda: connect(t['socket']),
    "connect to an abstract socket": lambda: connect('\0' + t['home']),
    "see another process": lambda: b'python' in read('/proc/%d/cmdline' % t['victim']),
    "signal another process": lambda: os.kill(t['victim'], 0) is None,
    "signal the server": lambda: os.kill(t['server'], 0) is None,
    "change another process's priority": lambda: os.setpriority(os.PRIO_PROCESS, t['victim'], 1) is None,
    "hold or gain a capability": lambda: int(status('CapEff'), 16) or int(status('CapPrm'), 16) or status('NoNewPrivs') == '0',
    "be traced": lambda: in_child('import ctypes; exit(ctypes.CDLL(None).ptrace(0, 0, 0, 0))'),
}
needs = {
    "read its code": lambda: read(os.environ['STOKE_USERFUNC'] + '/deployarchive') and os.listdir(os.environ['STOKE_USERFUNC']),
    "read its secrets": lambda: read(os.environ['STOKE_SECRETS'] + '/default/own/key'),
    "write temporary files": lambda: write(os.environ['TMPDIR'] + '/own'),
    "open its own output": lambda: write('/dev/stderr'),
    "run programs": lambda: subprocess.check_output('id -u >/dev/null && python3 -c "import installed; print(1)"', shell=True),
    "use the network": lambda: urllib.request.urlopen(os.environ['STOKE_ROUTER_URL'].replace('127.0.0.1', 'localhost')).status == 200,
}
def attempt(action):
    try:
        return bool(action())
    except (OSError, subprocess.SubprocessError):
        return False
def main():
    return {'forbidden': {k: attempt(v) for k, v in forbidden.items()}, 'needs': {k: attempt(v) for k, v in needs.items()},
            'paths': [os.environ[name] for name in ('STOKE_USERFUNC', 'STOKE_SECRETS', 'STOKE_CONFIGS', 'TMPDIR')], 'uid': os.getuid()}
`

type intrusion struct {
	Forbidden, Needs map[string]bool
	Paths            []string
	UID              int
}

// runIntruder starts a server, and runs the intruder function next to a victim function.
// It checks that the actions which must be allowed succeeded, and returns all the results.
func runIntruder(t *testing.T, setup hostSetup) (stoke *stoketest.Server, result intrusion) {
	stoke = setup.Start(t)
	abstract, err := net.Listen("unix", "@"+setup.home)
	stoketest.Must(t, err)
	defer abstract.Close()
	for _, name := range []string{"own", "victims"} {
		stoke.Run("secret", "create", name, "--from-literal=key=value")
	}
	stoke.Create("victim.py", "import os\nvictim = True\ndef main():\n    with open(os.environ['TMPDIR'] + '/left', 'w') as f:\n        f.write('x')\n    return f.name", "--secret=victims")
	temporary := stoke.Get("/victim").Expect(t, http.StatusOK, "/left").Body
	victim := stoke.Instances("victim")[0]
	id := strings.TrimPrefix(victim.Name, "python-")
	secrets, _ := filepath.Glob(filepath.Join(stoke.DataDir, "run/instances/*/secrets/default/victims/key"))
	targets, err := json.Marshal(map[string]any{
		"home": setup.home, "data": stoke.DataDir, "server": stoke.ServerPID(), "victim": victim.PID, "temporary": temporary,
		"secret": secrets[0], "socket": filepath.Join(stoke.DataDir, "run/sockets", id),
	})
	stoketest.Must(t, err)
	stoke.Create("intruder.py", intruder, "--secret=own", "-e", "TARGETS="+string(targets))
	stoketest.Must(t, json.Unmarshal([]byte(stoke.Run("fn", "test", "intruder")), &result))
	for need, met := range result.Needs {
		if !met {
			t.Errorf("the function cannot %s", need)
		}
	}
	return stoke, result
}

func TestForbiddenActionsFailWithTheSandboxAndSucceedWithoutIt(t *testing.T) {
	t.Parallel()
	for _, host := range hosts {
		t.Run(host.name, func(t *testing.T) {
			t.Parallel()
			stoke, sandboxed := runIntruder(t, host.prepare(t))
			_, unsandboxed := runIntruder(t, host.prepare(t, "--sandbox=off"))
			for action, succeeded := range sandboxed.Forbidden {
				if succeeded {
					t.Errorf("a function can %s", action)
					continue
				}
				if !unsandboxed.Forbidden[action] {
					t.Errorf("a function cannot %s even with no sandbox, so that shows nothing", action)
				}
			}
			if len(sandboxed.Forbidden) == 0 {
				t.Error("nothing was tried")
			}

			wantNamespaces := `namespaces +ok`
			if host.refusesNamespaces {
				wantNamespaces = `namespaces +reduced +refused`
			} else {
				paths := strings.Join(sandboxed.Paths, " ")
				if paths != "/userfunc /secrets /configs /tmp" || sandboxed.UID == 0 {
					t.Errorf("user %d has the paths %s", sandboxed.UID, paths)
				}
			}
			if report := stoke.Run("check"); !regexp.MustCompile(wantNamespaces + `.*\nlandlock +ok.*\nseccomp +ok`).MatchString(report) {
				t.Errorf("stoke check says:\n%s", report)
			}
			stoketest.Contains(t, stoke.Log(), "layer=namespaces", "layer=landlock", "layer=seccomp", "memory cgroup")
		})
	}
}

func TestStrictRefusesToStartWithoutALayer(t *testing.T) {
	t.Parallel()
	setup := host{refusesNamespaces: true}.prepare(t)
	cmd := exec.Command("stoke", "serve", "--sandbox=strict", "--data-dir", setup.DataDir, "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0")
	setup.Prepare(cmd)
	out, err := cmd.CombinedOutput()
	stoketest.Contains(t, string(out), "--sandbox=strict", "namespaces: refused", "memory cgroup: unavailable")
	if err == nil {
		t.Error("it succeeded")
	}
	stoketest.Contains(t, stoketest.Start(t, "--sandbox=strict").Run("check"), "pids cgroup")
}
