//go:build !cluster

package sandbox

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// introspector is a Python function that describes its process. "sandbox" has the restrictions on the process,
// and "own" has values that no other instance may share. "hash" is the same for all forks of one fork server.
const introspector = `
import gc, json, os, random, resource, socket, tempfile, uuid
def read(path): return open(path).read()
def links(dir): return [os.readlink(dir + name) for name in os.listdir(dir) if os.path.lexists(dir + name)]
def main():
    status = dict(line.split(':', 1) for line in open('/proc/self/status'))
    mounts = {line.split()[4]: line.split()[5] for line in open('/proc/self/mountinfo') if line.split()[4] not in ('/etc/stoke', '/secrets', '/configs')}
    # Each entry beside the server's home is a mount, and other tests add and remove such entries.
    mounts = {path: options for path, options in mounts.items() if os.path.dirname(path) != '/var/tmp'}
    return json.dumps({
        'sandbox': repr([{k: v for k, v in status.items() if k.startswith(('Cap', 'NoNew', 'Seccomp', 'Groups', 'Umask', 'SigBlk'))}, sorted(mounts.items()),
            os.getppid(), os.getsid(0), os.getcwd(), [p for p in os.listdir('/proc') if p.isdigit() and int(p) != os.getpid()], read('/proc/self/oom_score_adj'),
            resource.getrlimit(resource.RLIMIT_NPROC), resource.getrlimit(resource.RLIMIT_CORE), sorted(set(os.environ) - {'FRESH', 'SECRET'}),
            socket.gethostbyname(socket.gethostname()), read('/etc/passwd').split(':')[2] == str(os.getuid())]),
        'own': [str(random.random()), uuid.uuid4().hex, socket.gethostname(), str(os.stat('/tmp').st_dev), *(os.readlink('/proc/self/ns/' + n) for n in ('mnt', 'pid', 'ipc', 'uts')),
            *{link for link in links('/proc/self/fd/') if link != '/dev/null'}],
        'hash': str(hash('stoke')), 'secret': os.environ.get('SECRET', '')})
`

type introspection struct {
	Sandbox, Hash, Secret string
	Own                   []string
}

func introspect(t *testing.T, stoke *stoketest.Server, name string, flags ...string) (seen introspection) {
	t.Helper()
	stoke.Create(name+".py", introspector, flags...)
	stoketest.Must(t, json.Unmarshal([]byte(stoke.Get("/"+name).Expect(t, http.StatusOK, "").Body), &seen))
	return seen
}

func TestForkedInstancesAreFullySandboxedAndShareNoState(t *testing.T) {
	t.Parallel()
	for _, host := range hosts[:2] {
		t.Run(host.name, func(t *testing.T) {
			t.Parallel()
			setup := host.prepare(t)
			leaked, err := os.Open(stoketest.File(t, "leaked", ""))
			stoketest.Must(t, err)
			defer leaked.Close()
			prepare := setup.Prepare
			setup.Prepare = func(cmd *exec.Cmd) {
				prepare(cmd)
				cmd.ExtraFiles = []*os.File{20: leaked}
			}
			stoke := setup.Start(t)
			first := introspect(t, stoke, "first", "-e", "SECRET=hunter2")
			second := introspect(t, stoke, "second")
			stoketest.Equal(t, "the second instance's hash seed, which forks share", second.Hash, first.Hash)
			stoketest.Equal(t, "the secrets", first.Secret+"|"+second.Secret, "hunter2|")
			for _, own := range first.Own {
				if slices.Contains(second.Own, own) {
					t.Errorf("both have %s", own)
				}
			}

			stoke.Apply(`{apiVersion: fission.io/v1, kind: Environment, metadata: {name: fresh}, spec: {version: 3, runtime: {image: python-env, container: {name: c, env: [{name: FRESH, value: "1"}]}}}}`)
			fresh := introspect(t, stoke, "fresh", "--env=fresh")
			stranger := introspect(t, stoke, "stranger", "-n", "other")
			stoketest.Equal(t, "a forked runtime's sandbox", first.Sandbox, fresh.Sandbox)
			if fresh.Hash == first.Hash || stranger.Hash == first.Hash {
				t.Error("an environment with variables, or another namespace, has the same fork server")
			}
		})
	}
}

func TestAKilledForkServerIsReplacedAndItsInstancesSurvive(t *testing.T) {
	t.Parallel()
	stoke := hosts[0].prepare(t).Start(t)
	before := introspect(t, stoke, "before")
	instance := stoke.InstanceNames("before")[0]
	stoke.AwaitWarm("python", 3)

	forkServer := forkServerOf(t, stoke)
	stoketest.Must(t, syscall.Kill(forkServer, syscall.SIGKILL))
	harness.AwaitExited(t, forkServer)
	var after introspection
	for i := range 4 { // the pool has three runtimes, so the fourth comes from a new fork server
		after = introspect(t, stoke, fmt.Sprint("after", i))
	}
	if after.Hash == before.Hash {
		t.Error("there is no new fork server")
	}
	stoke.Get("/before").Expect(t, http.StatusOK, before.Hash)
	stoketest.Equal(t, "the instance", stoke.InstanceNames("before")[0], instance)

	stoke.AwaitWarm("python", 3)
	forkServer = forkServerOf(t, stoke)
	for _, name := range []string{"before", "after0", "after1", "after2", "after3"} {
		stoke.Run("fn", "delete", name)
	}
	harness.AwaitExited(t, forkServer) // a fork server exits when its last fork has exited
}

// forkServerOf returns the process ID of the fork server.
// It is the only process below the server's supervisor that is neither a runtime nor a runtime's init process.
func forkServerOf(t *testing.T, stoke *stoketest.Server) int {
	others := harness.Descendants(t, stoke.ServerPID())[1:]
	for _, in := range stoke.Instances("") {
		others = slices.DeleteFunc(others, func(pid int) bool { return pid == in.PID })
	}
	others = slices.DeleteFunc(others, func(pid int) bool { return harness.ReadFile(t, fmt.Sprintf("/proc/%d/comm", pid)) == "stoke-init\n" })
	if len(others) != 1 {
		t.Fatalf("there are %d other processes", len(others))
	}
	return others[0]
}

func TestAnInterpreterThatIsUnsafeToForkIsNotForked(t *testing.T) {
	t.Parallel()
	for why, hook := range map[string]string{
		"a thread":                  "import threading, time; threading.Thread(target=time.sleep, args=[999], daemon=True).start()",
		"an open file":              "import sys; sys.kept = open('/dev/null')",
		"a random number generator": "import random, sys; sys.kept = random.Random()",
		"ctypes":                    "import sys; sys.modules['ctypes'] = None",
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			setup := hosts[0].prepare(t)
			libraries, _ := filepath.Glob(filepath.Join(setup.home, ".venv/lib/*/site-packages"))
			harness.WriteFile(t, libraries[0], "hook.pth", hook+"\n")
			stoke := setup.Start(t)
			if introspect(t, stoke, "first").Hash == introspect(t, stoke, "second").Hash {
				t.Error("the instances were forked from one process")
			}
			stoketest.Contains(t, stoke.Run("check"), "is started afresh", why)
		})
	}
}
