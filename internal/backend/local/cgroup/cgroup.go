// Package cgroup limits the memory, CPU time and process count of groups of processes, with Linux cgroups v1 or v2.
//
// It creates cgroups only below the cgroup that the server was started in,
// so any limit on the server also applies to the server's functions.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
)

// These are the kernel's names for the cgroup controllers that Stoke uses.
const (
	Memory    = "memory"
	CPU       = "cpu"
	Processes = "pids"
)

// Controllers lists every cgroup controller that Stoke uses.
var Controllers = []string{Memory, CPU, Processes}

// A Group is a cgroup. It maps each available controller to the cgroup's directory for that controller.
// In cgroups v2, all controllers share one directory. Setting a limit does nothing if its controller is unavailable.
type Group map[string]directory

// A directory is one directory in a cgroup hierarchy. The zero value stands for an unavailable controller.
type directory struct {
	path string
	isV2 bool
}

// write writes a value to one of the cgroup's files. It does nothing if the controller is unavailable.
func (d directory) write(name, value string) error {
	if d.path == "" {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(d.path, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

// read returns the content of one of the cgroup's files, or an empty string if the file cannot be read.
func (d directory) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(d.path, name))
	return string(data)
}

// fileName returns whichever of two file names belongs to the directory's version of cgroups.
func (d directory) fileName(v1, v2 string) string {
	if d.isV2 {
		return v2
	}
	return v1
}

// Version returns the version of cgroups that provides a controller: 1, 2, or 0 if the controller is unavailable.
func (g Group) Version(controller string) int {
	dir, isAvailable := g[controller]
	switch {
	case !isAvailable:
		return 0
	case dir.isV2:
		return 2
	default:
		return 1
	}
}

// Dirs returns the paths of the group's directories.
func (g Group) Dirs() []string {
	return g.uniquePaths(func(dir directory) string { return dir.path })
}

// JoinFiles returns the files to which a thread writes "0" in order to join the group.
// In cgroups v1 these files move only the writing thread, which avoids a kernel lock on every process of the machine.
func (g Group) JoinFiles() []string {
	return g.uniquePaths(func(dir directory) string {
		return filepath.Join(dir.path, dir.fileName("tasks", "cgroup.procs"))
	})
}

// uniquePaths calls pathOf for each controller's directory, and returns the results sorted and without duplicates.
func (g Group) uniquePaths(pathOf func(directory) string) []string {
	var paths []string
	for _, dir := range g {
		paths = append(paths, pathOf(dir))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// CreateChild creates a group below g that can hold at most maxProcesses processes and threads.
// The caller must remove the returned group, even if CreateChild also returns an error.
func (g Group) CreateChild(name string, maxProcesses int64) (Group, error) {
	child := Group{}
	for controller, dir := range g {
		child[controller] = directory{path: filepath.Join(dir.path, name), isV2: dir.isV2}
	}
	for _, path := range child.Dirs() {
		if err := os.Mkdir(path, 0o755); err != nil {
			return child, err
		}
	}

	// With swap, a group that passes its memory limit would slow down instead of being killed.
	child.AllowSwap(false)
	// When the group runs out of memory, the kernel should kill all of the group's processes. Not every kernel has this setting.
	_ = child[Memory].write("memory.oom.group", "1")

	const kernelMaxProcesses = 1 << 22 // The kernel rejects a larger pids.max.
	err := child[Processes].write("pids.max", strconv.FormatInt(min(maxProcesses, kernelMaxProcesses), 10))
	return child, err
}

// LimitMemory sets the group's memory limit, in bytes.
func (g Group) LimitMemory(bytes int64) error {
	dir := g[Memory]
	return dir.write(dir.fileName("memory.limit_in_bytes", "memory.max"), strconv.FormatInt(bytes, 10))
}

// AllowSwap sets whether the group's memory may be moved to swap. It ignores errors, because not every kernel has the setting.
func (g Group) AllowSwap(isAllowed bool) {
	dir := g[Memory]
	switch {
	case !isAllowed:
		_ = dir.write(dir.fileName("memory.swappiness", "memory.swap.max"), "0")
	case dir.isV2:
		_ = dir.write("memory.swap.max", "max")
	default:
		_ = dir.write("memory.swappiness", "60") // This is the kernel's default.
	}
}

// Reclaim asks the kernel to take about that many bytes of memory from the group. It does nothing in cgroups v1.
// It works in small steps, and returns early if ctx ends or the kernel can take no more.
func (g Group) Reclaim(ctx context.Context, bytes int64) {
	const step = 2 << 20
	dir := g[Memory]
	for ; dir.isV2 && bytes > 0 && ctx.Err() == nil; bytes -= step {
		if err := dir.write("memory.reclaim", strconv.Itoa(step)); err != nil {
			return
		}
	}
}

// LimitCPU sets the group's CPU limit, in thousandths of a core.
func (g Group) LimitCPU(millicores int64) error {
	const (
		periodMicroseconds   = 100_000 // This is the kernel's default period.
		minQuotaMicroseconds = 1000
	)
	quota := max(millicores*periodMicroseconds/1000, minQuotaMicroseconds)
	dir := g[CPU]
	err := dir.write(dir.fileName("cpu.cfs_quota_us", "cpu.max"), fmt.Sprint(quota))
	if !dir.isV2 && errors.Is(err, syscall.EINVAL) {
		// Cgroups v1 rejects a quota that is larger than an ancestor's quota.
		// Removing this group's quota leaves the ancestor's quota in force.
		return dir.write("cpu.cfs_quota_us", "-1")
	}
	return err
}

// usedMemoryLine matches the lines of memory.stat that count anonymous and shared memory, in either version of cgroups.
var usedMemoryLine = regexp.MustCompile(`(?m)^(?:rss|anon|shmem) (\d+)`)

// MemoryUsage returns the bytes of memory that the group uses, not counting cached files.
// isKnown is false if the memory controller is unavailable.
func (g Group) MemoryUsage() (total int64, isKnown bool) {
	dir, isAvailable := g[Memory]
	if !isAvailable {
		return 0, false
	}
	for _, match := range usedMemoryLine.FindAllStringSubmatch(dir.read("memory.stat"), -1) {
		bytes, _ := strconv.ParseInt(match[1], 10, 64)
		total += bytes
	}
	return total, true
}

var oomKillLine = regexp.MustCompile(`(?m)^oom_kill [1-9]`)

// RanOutOfMemory reports whether the kernel has killed any of the group's processes for lack of memory.
func (g Group) RanOutOfMemory() bool {
	dir, isAvailable := g[Memory]
	if !isAvailable {
		return false
	}
	events := dir.read(dir.fileName("memory.oom_control", "memory.events"))
	return oomKillLine.MatchString(events)
}

// Remove deletes the group if it has no processes left.
// A group that still has processes stays until its parent group is removed.
func (g Group) Remove() {
	for _, path := range g.Dirs() {
		_ = os.Remove(path)
	}
}
