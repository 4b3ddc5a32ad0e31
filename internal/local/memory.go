package local

import (
	"os"
	"path/filepath"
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
