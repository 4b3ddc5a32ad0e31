// Package cgroup limits groups of processes, with version 1 or 2 of Linux's cgroups.
// It makes groups only below the one that the server was started in, so the limits
// on the server hold for its functions too.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
)

// The controllers.
const (
	Memory    = "memory"
	CPU       = "cpu"
	Processes = "pids"
)

// Controllers lists them.
var Controllers = []string{Memory, CPU, Processes}

// A Group has a directory for each controller that is in use. In version 2 they are the same.
type Group map[string]place

type place struct {
	dir     string
	unified bool
}

// write does nothing for a controller that is not in use.
func (p place) write(file, value string) error {
	if p.dir == "" {
		return nil
	}
	f, err := os.OpenFile(filepath.Join(p.dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

func (p place) read(file string) string {
	data, _ := os.ReadFile(filepath.Join(p.dir, file)) // what is absent says nothing
	return string(data)
}

func (p place) choose(v1, v2 string) string {
	if p.unified {
		return v2
	}
	return v1
}

// Version is that of the cgroups behind a controller, or 0 if it is not in use.
func (g Group) Version(controller string) int {
	if p, ok := g[controller]; !ok {
		return 0
	} else if p.unified {
		return 2
	}
	return 1
}

// Dirs lists the group's directories.
func (g Group) Dirs() []string {
	return g.each(func(p place) string { return p.dir })
}

// Entrances are the files to which a thread writes "0" to join the group. Version 1
// moves that thread alone, which spares it a lock on every process of the machine.
func (g Group) Entrances() []string {
	return g.each(func(p place) string { return filepath.Join(p.dir, p.choose("tasks", "cgroup.procs")) })
}

func (g Group) each(path func(place) string) (paths []string) {
	for _, p := range g {
		paths = append(paths, path(p))
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// Child makes a group below g, which must be removed even if this fails.
func (g Group) Child(name string, processes int64) (Group, error) {
	child := Group{}
	for controller, p := range g {
		child[controller] = place{filepath.Join(p.dir, name), p.unified}
	}
	for _, dir := range child.Dirs() {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return child, err
		}
	}
	// Swap would make the limit a slow one, and not every kernel has it. Where it can be
	// asked for, running out of memory ends the whole group.
	memory := child[Memory]
	_, _ = memory.write(memory.choose("memory.swappiness", "memory.swap.max"), "0"), memory.write("memory.oom.group", "1")
	const most = 1 << 22 // that the kernel takes
	return child, child[Processes].write("pids.max", strconv.FormatInt(min(processes, most), 10))
}

// LimitMemory bounds the group's memory, in bytes.
func (g Group) LimitMemory(bytes int64) error {
	return g[Memory].write(g[Memory].choose("memory.limit_in_bytes", "memory.max"), strconv.FormatInt(bytes, 10))
}

// LimitCPU bounds the group's time, in thousandths of a core.
func (g Group) LimitCPU(millicores int64) error {
	const period, least = 100_000, 1000 // microseconds; the first is the kernel's default
	quota := max(millicores*period/1000, least)
	p := g[CPU]
	err := p.write(p.choose("cpu.cfs_quota_us", "cpu.max"), fmt.Sprint(quota))
	if !p.unified && errors.Is(err, syscall.EINVAL) {
		return p.write("cpu.cfs_quota_us", "-1") // version 1 refuses more than a group above has, whose limit then holds
	}
	return err
}

var held = regexp.MustCompile(`(?m)^(?:rss|anon|shmem) (\d+)`)

// Memory returns the bytes that the group has, apart from cached files, if that is known.
func (g Group) Memory() (total int64, known bool) {
	p, known := g[Memory]
	if known {
		for _, line := range held.FindAllStringSubmatch(p.read("memory.stat"), -1) {
			n, _ := strconv.ParseInt(line[1], 10, 64)
			total += n
		}
	}
	return total, known
}

var killed = regexp.MustCompile(`(?m)^oom_kill [1-9]`)

// RanOutOfMemory reports whether the kernel has killed any of the group's processes for that.
func (g Group) RanOutOfMemory() bool {
	p, ok := g[Memory]
	return ok && killed.MatchString(p.read(p.choose("memory.oom_control", "memory.events")))
}

// Remove deletes a group that has no process left. One that has stays until its parent goes.
func (g Group) Remove() {
	for _, dir := range g.Dirs() {
		_ = os.Remove(dir)
	}
}
