//go:build !cluster

package sandbox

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
	"github.com/stokefn/stoke/test/harness"
)

var nodeForAnyUser = stoketest.NewRequirement("a Node.js that any user can run", "apt install nodejs", "setpriv", "--reuid", strconv.Itoa(ordinaryUID), "node", "--version")

func TestLimitsHoldWithCgroupsAndWithout(t *testing.T) {
	t.Parallel()
	for _, host := range hosts[:3] {
		t.Run(host.name, func(t *testing.T) {
			t.Parallel()
			stoketest.Need(t, stoketest.Root, stoketest.Setpriv, nodeForAnyUser)
			stoke := host.prepare(t, "--max-instance-processes=40", "--max-instance-tmp=1MiB").Start(t)
			stoke.Create("f.js", harness.Probe, "--maxmemory=100", "--concurrency=1")
			harness.CheckOutOfMemory(t, stoke.Platform)
			if host.isRoot {
				stoke.Create("tiny.js", harness.Probe, "--maxmemory=2")
				stoketest.Contains(t, stoke.Fail("fn", "test", "tiny"), "--maxmemory")
			}

			stoke.Create("forker.py", `import subprocess, time
def main():
    try:
        kept = [subprocess.Popen(['sleep', '60']) for _ in range(100)]
    except OSError:
        return 'refused'
    time.sleep(60)`)
			if answer := stoke.Get("/forker"); answer.Body != "refused" {
				answer.Expect(t, http.StatusBadGateway, "")
				stoke.AwaitOutput("--max-instance-processes", "fn", "log", "forker")
			}

			if !host.refusesNamespaces {
				stoke.Create("filler.py", "def main():\n    with open('/tmp/big', 'wb') as f:\n        return str(f.write(bytes(2 << 20)))")
				stoketest.Contains(t, stoke.Fail("fn", "test", "filler"), "No space left")
			}

			stoke.Create("slow.js", harness.Probe, "--maxcpu=250")
			pid := stoke.PID(harness.InstanceOf(t, stoke.Get("/slow")))
			if host.isRoot {
				stoketest.Contains(t, cpuQuota(t, pid), "25000")
				return
			}
			// Without cgroups, a CPU limit only lowers the priority. The system call returns 20 minus the nice value.
			if priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, pid); err != nil || priority >= 20 {
				t.Errorf("its nice value is %d (error: %v), want more than 0", 20-priority, err)
			}
		})
	}
}

// cpuQuota returns the content of the cgroup file that has a process's CPU quota, in microseconds for each 100 ms.
func cpuQuota(t *testing.T, pid int) string {
	groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	stoketest.Must(t, err)
	if v1 := regexp.MustCompile(`[:,]cpu(?:,\w+)?:(.*)`).FindSubmatch(groups); v1 != nil {
		return harness.ReadFile(t, "/sys/fs/cgroup/cpu"+string(v1[1])+"/cpu.cfs_quota_us")
	}
	return harness.ReadFile(t, "/sys/fs/cgroup"+strings.TrimSpace(strings.TrimPrefix(string(groups), "0::"))+"/cpu.max")
}

func TestNearTheMemoryBudgetIdleInstancesAreEvictedAndThenRequestsQueue(t *testing.T) {
	stoke := harness.StartEmptyServer(t, "--max-memory=1000MiB")
	for _, name := range []string{"kept", "large", "small", "first", "second", "last"} {
		stoke.Create(name+".js", harness.Probe, "--maxmemory=1000")
	}
	stoke.Run("fn", "update", "kept", "--retainpods=1")
	kept := harness.InstanceOf(t, stoke.Get("/kept?keep=300"))
	large := harness.InstanceOf(t, stoke.Get("/large?keep=300"))
	small := harness.InstanceOf(t, stoke.Get("/small"))

	// An instance can be evicted only after it has been idle for a moment.
	// Waiting for the clock function's idle timeout lets that moment pass for the instances above.
	stoke.Create("clock.js", harness.Probe, "--idletimeout=2")
	stoke.AwaitGone(harness.InstanceOf(t, stoke.Get("/clock")))

	gate := stoke.NewGate(t)
	hold := func(name string, mebibytes int) func() []stoketest.Response {
		return stoketest.InParallel(1, func(int) stoketest.Response {
			return stoke.Get(fmt.Sprint("/", name, "?keep=", mebibytes, "&gate=", gate.URL))
		})
	}
	first := hold("first", 300)
	stoke.AwaitGone(large)
	if live := stoke.InstanceNames(""); !slices.Contains(live, kept) || !slices.Contains(live, small) {
		t.Errorf("more instances were evicted than needed, leaving %v", live)
	}
	stoke.AwaitOutput("--max-memory", "fn", "log", "large")

	second := hold("second", 750)
	gate.Await(2)
	stoketest.Eventually(t, "the second instance's memory has been measured", func() bool { return stoke.Instances("second")[0].Memory > 750<<20 })
	stoke.AwaitGone(kept, small)
	stoke.Run("fn", "update", "last", "--specializationtimeout=1")
	stoke.Get("/last").Expect(t, http.StatusServiceUnavailable, "SpecializationTimeout")
	stoke.Run("fn", "update", "last", "--specializationtimeout=60")
	queued := stoketest.InParallel(1, func(int) stoketest.Response { return stoke.Get("/last") })
	gate.Open()
	harness.CountDistinct(t, slices.Concat(first(), second(), queued()))
}
