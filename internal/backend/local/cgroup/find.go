package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// Open makes a group with a name below this process's own, for each controller that
// lets it. The error says why the others are missing from the result, which can be used
// all the same. Groups that an earlier server left under that name are removed.
func Open(name string) (Group, error) {
	g := Group{}
	self, err := procfs.Self()
	if err != nil {
		return g, err
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return g, err
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return g, err
	}

	var first error
	for _, controller := range Controllers {
		own, err := locate(controller, memberships, mounts)
		if err == nil {
			err = own.checkDelegated()
		}
		if err == nil {
			err = own.prepare(controller, name)
		}
		if err == nil {
			g[controller] = own.below(name)
		} else if first == nil {
			first = err
		}
	}
	return g, first
}

// locate finds this process's group in the hierarchy that has a controller.
func locate(controller string, memberships []procfs.Cgroup, mounts []*procfs.MountInfo) (place, error) {
	i := slices.IndexFunc(memberships, func(c procfs.Cgroup) bool { return slices.Contains(c.Controllers, controller) })
	unified := i < 0
	if unified {
		i = slices.IndexFunc(memberships, func(c procfs.Cgroup) bool { return c.HierarchyID == 0 })
	}
	for _, m := range mounts {
		_, has := m.SuperOptions[controller]
		if i < 0 || (unified && m.FSType != "cgroup2") || (!unified && (m.FSType != "cgroup" || !has)) {
			continue
		}
		if below, err := filepath.Rel(m.Root, memberships[i].Path); err == nil && filepath.IsLocal(below) {
			return place{filepath.Join(m.MountPoint, below), unified}, nil
		}
	}
	return place{}, fmt.Errorf("no cgroup hierarchy with the %s controller is mounted", controller)
}

// checkDelegated refuses a version 2 group that belongs to a systemd unit without Delegate=.
// systemd stops such a unit as a whole when the kernel kills one of its processes for lack of memory.
func (own place) checkDelegated() error {
	unit := filepath.Base(own.dir)
	isUnit := strings.HasSuffix(unit, ".service") || strings.HasSuffix(unit, ".scope")
	if !own.unified || !isUnit || isDelegated(own.dir) {
		return nil
	}
	return fmt.Errorf("systemd has not delegated the cgroup of %s; give that unit Delegate=yes", unit)
}

// below is this process's group. A killed server's supervisor may still be removing that server's.
func (own place) below(name string) place {
	return place{filepath.Join(own.dir, fmt.Sprint(name, "-", os.Getpid())), own.unified}
}

func (own place) prepare(controller, name string) error {
	if own.unified {
		if err := own.delegate(controller); err != nil {
			return err
		}
	}
	parent := own.below(name)
	for _, pattern := range []string{"-*/*/cgroup.procs", "-*/cgroup.procs"} {
		left, _ := filepath.Glob(filepath.Join(own.dir, name) + pattern)
		for _, file := range left {
			if dir := filepath.Dir(file); dir != parent.dir { // which has another controller already
				_ = os.Remove(dir)
			}
		}
	}
	if err := os.Mkdir(parent.dir, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if own.unified {
		return parent.write("cgroup.subtree_control", "+"+controller)
	}
	return nil
}

// delegate passes a controller down. In version 2 only a group with no process can,
// so the server moves into one of its own, if it has this one to itself.
func (own place) delegate(controller string) error {
	if !slices.Contains(strings.Fields(own.read("cgroup.controllers")), controller) {
		return fmt.Errorf("%s was not given the %s controller", own.dir, controller)
	}
	switch members := strings.Fields(own.read("cgroup.procs")); {
	case len(members) == 0 || own.read("cgroup.type") == "": // the root has no type, and no such rule
	case !slices.Equal(members, []string{strconv.Itoa(os.Getpid())}):
		return errors.New("the server shares its cgroup; 'systemd-run --user --scope -p Delegate=yes stoke serve' gives it one")
	default:
		leaf := place{filepath.Join(own.dir, "server"), true}
		if err := os.MkdirAll(leaf.dir, 0o755); err != nil {
			return err
		}
		if err := leaf.write("cgroup.procs", "0"); err != nil {
			return err
		}
	}
	return own.write("cgroup.subtree_control", "+"+controller)
}
