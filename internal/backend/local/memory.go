package local

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// MachineMemory returns the bytes of memory that this process and its children can use, or 0 if that is unknown.
// That is the machine's total memory, or the limit of this process's cgroup if the limit is lower.
func MachineMemory() int64 {
	info := readMeminfo()
	if info.MemTotalBytes == nil {
		return 0
	}
	total := int64(*info.MemTotalBytes)
	self, _ := procfs.Self()
	memberships, _ := self.Cgroups() // If the cgroups cannot be read, the result is the machine's total memory.
	for _, membership := range memberships {
		isV2 := membership.HierarchyID == 0
		if isV2 || slices.Contains(membership.Controllers, "memory") {
			total = min(total, cgroupMemoryLimit(membership.Path))
		}
	}
	return total
}

// AvailableMemory returns the kernel's estimate of how many bytes it could still give to programs without swapping.
func AvailableMemory() (bytes int64, isKnown bool) {
	available := readMeminfo().MemAvailableBytes
	if available == nil {
		return 0, false
	}
	return int64(*available), true
}

func machineHasSwap() bool {
	total := readMeminfo().SwapTotalBytes
	return total != nil && *total > 0
}

// readMeminfo reads /proc/meminfo. On a system with no such file, every field of the result is nil.
func readMeminfo() procfs.Meminfo {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return procfs.Meminfo{}
	}
	info, _ := proc.Meminfo()
	return info
}

// cgroupMemoryLimit returns the lowest memory limit of a cgroup and its ancestors, or math.MaxInt64 if none has a limit.
func cgroupMemoryLimit(cgroupPath string) int64 {
	lowest := int64(math.MaxInt64)
	for {
		v2File := filepath.Join(cgroupPath, "memory.max")
		v1File := filepath.Join("memory", cgroupPath, "memory.limit_in_bytes")
		for _, file := range []string{v2File, v1File} {
			text, _ := os.ReadFile(filepath.Join("/sys/fs/cgroup", file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				lowest = min(lowest, limit)
			}
		}
		parent := filepath.Dir(cgroupPath)
		if parent == cgroupPath {
			return lowest
		}
		cgroupPath = parent
	}
}

// A memoryGauge is one way to measure a process's memory from /proc.
type memoryGauge struct {
	// file is the name of a file in /proc/PID.
	file string
	// lines matches the lines of that file to add up, and captures each line's value in KiB.
	lines *regexp.Regexp
}

// Both gauges count only anonymous and shared memory.
// They leave out mapped files, such as the interpreter's code, because all instances share those pages.
var (
	// residentMemory is quick to read, but counts a page once for each forked process that shares it.
	residentMemory = memoryGauge{file: "status", lines: regexp.MustCompile(`(?m)^Rss(?:Anon|Shmem):\s+(\d+)`)}
	// proportionalMemory is slower to read, but divides each page among the processes that share it.
	proportionalMemory = memoryGauge{file: "smaps_rollup", lines: regexp.MustCompile(`(?m)^Pss_(?:Anon|Shmem):\s+(\d+)`)}
)

// read returns the total bytes of memory that some processes use. A process that has ended counts as 0.
// If a process has made its smaps_rollup unreadable, its resident memory is used instead.
func (g memoryGauge) read(pids ...int) (total int64) {
	for _, pid := range pids {
		data, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), g.file))
		matches := g.lines.FindAllSubmatch(data, -1)
		if matches == nil && g.file != residentMemory.file {
			total += residentMemory.read(pid)
		}
		for _, match := range matches {
			kibibytes, _ := strconv.ParseInt(string(match[1]), 10, 64)
			total += kibibytes << 10
		}
	}
	return total
}
