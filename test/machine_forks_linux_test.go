//go:build !cluster

package test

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

	"github.com/prometheus/procfs"

	"github.com/stokefn/stoke/internal/stoketest"
)

// introspector says what its process is like, and what it has that should be its own.
const introspector = `
import gc, json, os, random, resource, socket, tempfile, uuid
def read(path): return open(path).read()
def links(dir): return [os.readlink(dir + name) for name in os.listdir(dir) if os.path.lexists(dir + name)]
def main():
    status = dict(line.split(':', 1) for line in open('/proc/self/status'))
    mounts = {line.split()[4]: line.split()[5] for line in open('/proc/self/mountinfo') if line.split()[4] not in ('/etc/stoke', '/secrets', '/configs')}
    return json.dumps({
        'walls': repr([{k: v for k, v in status.items() if k.startswith(('Cap', 'NoNew', 'Seccomp', 'Groups', 'Umask', 'SigBlk'))}, sorted(mounts.items()),
            os.getppid(), os.getsid(0), os.getcwd(), [p for p in os.listdir('/proc') if p.isdigit() and int(p) != os.getpid()], read('/proc/self/oom_score_adj'),
            resource.getrlimit(resource.RLIMIT_NPROC), resource.getrlimit(resource.RLIMIT_CORE), sorted(set(os.environ) - {'FRESH', 'SECRET'}),
            socket.gethostbyname(socket.gethostname()), read('/etc/passwd').split(':')[2] == str(os.getuid())]),
        'own': [str(random.random()), uuid.uuid4().hex, socket.gethostname(), str(os.stat('/tmp').st_dev), *(os.readlink('/proc/self/ns/' + n) for n in ('mnt', 'pid', 'ipc', 'uts')),
            *{link for link in links('/proc/self/fd/') if link != '/dev/null'}],
        'hash': str(hash('stoke')), 'secret': os.environ.get('SECRET', '')})
`

type introspection struct {
	Walls, Hash, Secret string
	Own                 []string
}

func introspect(t *testing.T, s *stoketest.Server, name string, flags ...string) (seen introspection) {
	t.Helper()
	s.Create(name+".py", introspector, flags...)
	stoketest.Must(t, json.Unmarshal([]byte(s.Get("/"+name).Expect(t, http.StatusOK, "").Body), &seen))
	return seen
}

func TestForkedInstancesHaveAFreshOnesWallsAndNothingOfEachOthers(t *testing.T) {
	t.Parallel()
	for _, h := range hosts[:2] {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			site := h.prepare(t)
			leaked, err := os.Open(stoketest.File(t, "leaked", ""))
			stoketest.Must(t, err)
			defer leaked.Close()
			adopt := site.Prepare
			site.Prepare = func(cmd *exec.Cmd) { adopt(cmd); cmd.ExtraFiles = []*os.File{20: leaked} }
			s := site.Start(t)
			first, second := introspect(t, s, "first", "-e", "SECRET=hunter2"), introspect(t, s, "second")
			stoketest.Equal(t, "a copy's hash, which shows that it is one", second.Hash, first.Hash)
			stoketest.Equal(t, "the secrets", first.Secret+"|"+second.Secret, "hunter2|")
			for _, own := range first.Own {
				if slices.Contains(second.Own, own) {
					t.Errorf("both have %s", own)
				}
			}

			s.Apply(`{apiVersion: fission.io/v1, kind: Environment, metadata: {name: fresh}, spec: {version: 3, runtime: {image: python-env, container: {name: c, env: [{name: FRESH, value: "1"}]}}}}`)
			fresh, stranger := introspect(t, s, "fresh", "--env=fresh"), introspect(t, s, "stranger", "-n", "other")
			stoketest.Equal(t, "a forked runtime's sandbox", first.Walls, fresh.Walls)
			if fresh.Hash == first.Hash || stranger.Hash == first.Hash {
				t.Error("an environment with variables, or another namespace, has the same fork server")
			}
		})
	}
}

func TestInstancesOutliveTheirForkServerAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	s := hosts[0].prepare(t).Start(t)
	before := introspect(t, s, "before")
	instance := s.Names("before")[0]
	s.AwaitWarm("python", 3)

	server := forkServerOf(t, s)
	stoketest.Must(t, syscall.Kill(server, syscall.SIGKILL))
	awaitEnded(t, server)
	var after introspection
	for i := range 4 { // the last is beyond the pool
		after = introspect(t, s, fmt.Sprint("after", i))
	}
	if after.Hash == before.Hash {
		t.Error("there is no new fork server")
	}
	s.Get("/before").Expect(t, http.StatusOK, before.Hash)
	stoketest.Equal(t, "the instance", s.Names("before")[0], instance)

	s.AwaitWarm("python", 3)
	server = forkServerOf(t, s)
	for _, name := range []string{"before", "after0", "after1", "after2", "after3"} {
		s.Run("fn", "delete", name)
	}
	awaitEnded(t, server) // with its last copy
}

// forkServerOf finds the one process below a server's supervisor that is neither a runtime nor a runtime's init.
func forkServerOf(t *testing.T, s *stoketest.Server) int {
	others := descendants(t, s.ServerPID())[1:]
	for _, in := range s.Instances("") {
		others = slices.DeleteFunc(others, func(pid int) bool { return pid == in.PID })
	}
	others = slices.DeleteFunc(others, func(pid int) bool { return readFile(t, fmt.Sprintf("/proc/%d/comm", pid)) == "stoke-init\n" })
	if len(others) != 1 {
		t.Fatalf("there are %d other processes", len(others))
	}
	return others[0]
}

// descendants lists those of a process, the nearest first.
func descendants(t *testing.T, root int) []int {
	all, err := procfs.AllProcs()
	stoketest.Must(t, err)
	children := map[int][]int{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

func TestAnInterpreterThatCannotBeForkedSafelyIsStartedAfresh(t *testing.T) {
	t.Parallel()
	for why, hook := range map[string]string{
		"a thread":                  "import threading, time; threading.Thread(target=time.sleep, args=[999], daemon=True).start()",
		"an open file":              "import sys; sys.kept = open('/dev/null')",
		"a random number generator": "import random, sys; sys.kept = random.Random()",
		"ctypes":                    "import sys; sys.modules['ctypes'] = None",
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			site := hosts[0].prepare(t)
			libraries, _ := filepath.Glob(filepath.Join(site.home, ".venv/lib/*/site-packages"))
			writeFile(t, libraries[0], "hook.pth", hook+"\n")
			s := site.Start(t)
			if introspect(t, s, "first").Hash == introspect(t, s, "second").Hash {
				t.Error("they are copies")
			}
			stoketest.Contains(t, s.Run("check"), "is started afresh", why)
		})
	}
}
