package local

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// MachineMemory is what this process and its children can have: the machine's, or less
// if a cgroup says so. It is 0 if that is unknown.
func MachineMemory() int64 {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	info, err := fs.Meminfo()
	if err != nil || info.MemTotalBytes == nil {
		return 0
	}
	total := int64(*info.MemTotalBytes)
	self, _ := fs.Self()
	memberships, _ := self.Cgroups() // with none, the machine's is the answer
	for _, m := range memberships {
		if m.HierarchyID != 0 && !slices.Contains(m.Controllers, "memory") {
			continue
		}
		for path := m.Path; ; path = filepath.Dir(path) {
			for _, file := range []string{filepath.Join(path, "memory.max"), filepath.Join("memory", path, "memory.limit_in_bytes")} {
				text, _ := os.ReadFile(filepath.Join("/sys/fs/cgroup", file))
				if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
					total = min(total, limit)
				}
			}
			if path == filepath.Dir(path) {
				break
			}
		}
	}
	return total
}

// These leave out files, such as the interpreter's, which all instances share. The first
// is cheap, and counts a page again for each process that was forked with it.
var (
	roughly = gauge{"status", regexp.MustCompile(`(?m)^Rss(?:Anon|Shmem):\s+(\d+)`)}
	exactly = gauge{"smaps_rollup", regexp.MustCompile(`(?m)^Pss_(?:Anon|Shmem):\s+(\d+)`)}
)

// A gauge is the lines of a file in /proc that give a process's memory.
type gauge struct {
	file      string
	kibibytes *regexp.Regexp
}

// read returns the bytes that some processes have. One that hides them is read roughly.
func (g gauge) read(pids ...int) (total int64) {
	for _, pid := range pids {
		data, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), g.file)) // one that has ended has none
		found := g.kibibytes.FindAllSubmatch(data, -1)
		if found == nil && g.file != "status" {
			total += roughly.read(pid)
		}
		for _, line := range found {
			n, _ := strconv.ParseInt(string(line[1]), 10, 64)
			total += n << 10
		}
	}
	return total
}
