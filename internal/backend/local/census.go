package local

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// censusInterval is the shortest pause between two counts, and censusShare keeps
	// counting to that part of a core, unless that would take over a second.
	censusInterval = 100 * time.Millisecond
	censusShare    = 50
)

// usage is what a runtime and its descendants have.
type usage struct {
	pids    []int
	threads int64
}

// A census measures runtimes that have been given code to run. It feeds the memory
// budget, and enforces the limits that no cgroup does.
type census struct {
	mu       sync.Mutex
	subjects map[int]*process
	wake     chan struct{}
	// leaders maps each process of the machine to the runtime that it belongs to, or
	// to 0, so that a count reads only new processes and those of runtimes.
	leaders map[int]int
}

func newCensus() *census {
	return &census{subjects: map[int]*process{}, wake: make(chan struct{}, 1)}
}

func (c *census) add(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subjects[p.child.PID] = p
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *census) remove(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.subjects[p.child.PID] == p {
		delete(c.subjects, p.child.PID)
	}
}

// run counts until ctx ends, while there are runtimes to count. It calls beforeCount before each count.
func (c *census) run(ctx context.Context, beforeCount func()) {
	for pause := censusInterval; ; {
		next, woken := time.After(pause), (<-chan struct{})(nil)
		if len(c.current()) == 0 {
			next, woken, c.leaders = nil, c.wake, nil
		}
		select {
		case <-ctx.Done():
			return
		case <-woken:
		case <-next:
			beforeCount()
			began := time.Now()
			for p, u := range c.count() {
				p.measured(u)
			}
			pause = min(max(censusInterval, censusShare*time.Since(began)), time.Second)
		}
	}
}

func (c *census) current() map[int]*process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.subjects)
}

func (c *census) count() map[*process]usage {
	all, _ := procfs.AllProcs() // without /proc there is nothing to count
	subjects := c.current()     // afterwards, or a new one's children would pass for strangers
	leaders, counts := make(map[int]int, len(all)), map[*process]usage{}
	var leaderOf func(pid int) int
	leaderOf = func(pid int) int {
		if subjects[pid] != nil {
			return pid
		}
		leader, known := c.leaders[pid]
		if !known {
			// In a pid namespace an orphan stays the runtime's child, and otherwise in its group.
			if stat, err := statOf(pid); err == nil && subjects[stat.PGRP] != nil {
				leader = stat.PGRP
			} else if err == nil && stat.PPID > 1 {
				leader = leaderOf(stat.PPID)
			}
		}
		return leader
	}
	for _, p := range all {
		leader := leaderOf(p.PID)
		if leaders[p.PID] = leader; subjects[leader] != nil {
			stat, _ := p.Stat() // one that has just ended counts for nothing
			u := counts[subjects[leader]]
			counts[subjects[leader]] = usage{append(u.pids, p.PID), u.threads + int64(stat.NumThreads)}
		}
	}
	c.leaders = leaders
	return counts
}

func statOf(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}
