//go:build !cluster

package test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

var nodeForAll = stoketest.NewRequirement("a Node.js that any user can run", "apt install nodejs", "setpriv", "--reuid", strconv.Itoa(ordinary), "node", "--version")

func TestLimitsHoldWithCgroupsAndWithout(t *testing.T) {
	t.Parallel()
	for _, h := range hosts[:3] {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			stoketest.Need(t, stoketest.Root, stoketest.Setpriv, nodeForAll)
			s := h.prepare(t, "--max-instance-processes=40", "--max-instance-tmp=1MiB").Start(t)
			s.Create("f.js", probe, "--maxmemory=100", "--concurrency=1")
			outOfMemory(t, s.Platform)
			if h.root {
				s.Create("tiny.js", probe, "--maxmemory=2")
				stoketest.Contains(t, s.Fail("fn", "test", "tiny"), "--maxmemory")
			}

			s.Create("forker.py", `import subprocess, time
def main():
    try:
        kept = [subprocess.Popen(['sleep', '60']) for _ in range(100)]
    except OSError:
        return 'refused'
    time.sleep(60)`)
			if answer := s.Get("/forker"); answer.Body != "refused" {
				answer.Expect(t, http.StatusBadGateway, "")
				s.AwaitOutput("--max-instance-processes", "fn", "log", "forker")
			}

			if !h.refusing {
				s.Create("filler.py", "def main():\n    with open('/tmp/big', 'wb') as f:\n        return str(f.write(bytes(2 << 20)))")
				stoketest.Contains(t, s.Fail("fn", "test", "filler"), "No space left")
			}

			s.Create("slow.js", probe, "--maxcpu=250")
			pid := s.PID(instanceOf(t, s.Get("/slow")))
			if priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, pid); !h.root && (err != nil || priority >= 20) {
				t.Errorf("its priority is %d (error: %v), which is no lower", 20-priority, err)
			} else if h.root {
				stoketest.Contains(t, cpuQuota(t, pid), "25000")
			}
		})
	}
}

// cpuQuota returns a process's microseconds in each tenth of a second.
func cpuQuota(t *testing.T, pid int) string {
	groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	stoketest.Must(t, err)
	if v1 := regexp.MustCompile(`[:,]cpu(?:,\w+)?:(.*)`).FindSubmatch(groups); v1 != nil {
		return readFile(t, "/sys/fs/cgroup/cpu"+string(v1[1])+"/cpu.cfs_quota_us")
	}
	return readFile(t, "/sys/fs/cgroup"+strings.TrimSpace(strings.TrimPrefix(string(groups), "0::"))+"/cpu.max")
}

func TestNearTheMemoryBudgetIdleInstancesGoAndThenRequestsQueue(t *testing.T) {
	s := startEmptyServer(t, "--max-memory=1000MiB")
	for _, name := range []string{"kept", "large", "small", "first", "second", "last"} {
		s.Create(name+".js", probe, "--maxmemory=1000")
	}
	s.Run("fn", "update", "kept", "--retainpods=1")
	kept, large, small := instanceOf(t, s.Get("/kept?keep=300")), instanceOf(t, s.Get("/large?keep=300")), instanceOf(t, s.Get("/small"))

	// An instance counts as idle after a moment, which this one's reaping outlasts.
	s.Create("clock.js", probe, "--idletimeout=2")
	s.AwaitGone(instanceOf(t, s.Get("/clock")))

	g := s.NewGate(t)
	hold := func(name string, mebibytes int) func() []stoketest.Response {
		return stoketest.InParallel(1, func(int) stoketest.Response {
			return s.Get(fmt.Sprint("/", name, "?keep=", mebibytes, "&gate=", g.URL))
		})
	}
	first := hold("first", 300)
	s.AwaitGone(large)
	if live := s.Names(""); !slices.Contains(live, kept) || !slices.Contains(live, small) {
		t.Errorf("more than the least valuable went, leaving %v", live)
	}
	s.AwaitOutput("--max-memory", "fn", "log", "large")

	second := hold("second", 750)
	g.Await(2)
	stoketest.Eventually(t, "it has been measured", func() bool { return s.Instances("second")[0].Memory > 750<<20 })
	s.AwaitGone(kept, small)
	s.Run("fn", "update", "last", "--specializationtimeout=1")
	s.Get("/last").Expect(t, http.StatusServiceUnavailable, "SpecializationTimeout")
	s.Run("fn", "update", "last", "--specializationtimeout=60")
	queued := stoketest.InParallel(1, func(int) stoketest.Response { return s.Get("/last") })
	g.Open()
	distinct(t, slices.Concat(first(), second(), queued()))
}
