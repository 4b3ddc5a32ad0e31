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

// Open creates a named group below this process's cgroup, with every controller that is available.
// It also removes the groups that an earlier server left under the same name.
//
// The returned group is usable even if there is an error. The error says why the first missing controller is unavailable.
func Open(name string) (Group, error) {
	group := Group{}
	self, err := procfs.Self()
	if err != nil {
		return group, err
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return group, err
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return group, err
	}

	var firstErr error
	for _, controller := range Controllers {
		dir, err := openController(controller, name, memberships, mounts)
		if err == nil {
			group[controller] = dir
		} else if firstErr == nil {
			firstErr = err
		}
	}
	return group, firstErr
}

// openController creates the named group's directory for one controller, and returns that directory.
func openController(controller, name string, memberships []procfs.Cgroup, mounts []*procfs.MountInfo) (directory, error) {
	own, err := findOwnCgroup(controller, memberships, mounts)
	if err != nil {
		return directory{}, err
	}
	// After a reload, the server is already in the child that it moved to when it first started.
	if own.isV2 && filepath.Base(own.path) == serverCgroupName() {
		own.path = filepath.Dir(own.path)
	}
	if err := own.checkDelegated(); err != nil {
		return directory{}, err
	}
	if own.isV2 {
		if err := own.enableForChildren(controller); err != nil {
			return directory{}, err
		}
	}

	// The name includes the pid, because the supervisor of a killed server may still be removing that server's group.
	group := directory{
		path: filepath.Join(own.path, fmt.Sprint(name, "-", os.Getpid())),
		isV2: own.isV2,
	}
	own.removeStaleGroups(name, group)
	if err := os.Mkdir(group.path, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return directory{}, err
	}
	if group.isV2 {
		if err := group.write("cgroup.subtree_control", "+"+controller); err != nil {
			return directory{}, err
		}
	}
	return group, nil
}

// findOwnCgroup returns the directory of this process's cgroup, in the hierarchy that has a controller.
func findOwnCgroup(controller string, memberships []procfs.Cgroup, mounts []*procfs.MountInfo) (directory, error) {
	errNotMounted := fmt.Errorf("no cgroup hierarchy with the %s controller is mounted", controller)

	// A v1 hierarchy lists its controllers. A controller that is in no v1 hierarchy can only be in v2, which has id 0.
	index := slices.IndexFunc(memberships, func(c procfs.Cgroup) bool { return slices.Contains(c.Controllers, controller) })
	isV2 := index < 0
	if isV2 {
		index = slices.IndexFunc(memberships, func(c procfs.Cgroup) bool { return c.HierarchyID == 0 })
	}
	if index < 0 {
		return directory{}, errNotMounted
	}

	for _, mount := range mounts {
		if !isHierarchyMount(mount, controller, isV2) {
			continue
		}
		relative, err := filepath.Rel(mount.Root, memberships[index].Path)
		if err == nil && filepath.IsLocal(relative) {
			return directory{path: filepath.Join(mount.MountPoint, relative), isV2: isV2}, nil
		}
	}
	return directory{}, errNotMounted
}

// isHierarchyMount reports whether mount is the v2 hierarchy or, if isV2 is false, the controller's v1 hierarchy.
func isHierarchyMount(mount *procfs.MountInfo, controller string, isV2 bool) bool {
	if isV2 {
		return mount.FSType == "cgroup2"
	}
	_, hasController := mount.SuperOptions[controller]
	return mount.FSType == "cgroup" && hasController
}

// checkDelegated returns an error if d is the v2 cgroup of a systemd unit that lacks Delegate=.
// systemd stops the whole of such a unit when the kernel kills any of its processes for lack of memory.
func (d directory) checkDelegated() error {
	unit := filepath.Base(d.path)
	isUnit := strings.HasSuffix(unit, ".service") || strings.HasSuffix(unit, ".scope")
	if !d.isV2 || !isUnit || isDelegated(d.path) {
		return nil
	}
	return fmt.Errorf("systemd has not delegated the cgroup of %s; give that unit Delegate=yes", unit)
}

// removeStaleGroups removes the groups that earlier servers left in d under a name, and the children of those groups.
// It keeps the current group, which may already have been created for another controller.
func (d directory) removeStaleGroups(name string, current directory) {
	// Children come first, because a cgroup that has children cannot be removed.
	for _, pattern := range []string{"-*/*/cgroup.procs", "-*/cgroup.procs"} {
		files, _ := filepath.Glob(filepath.Join(d.path, name) + pattern)
		for _, file := range files {
			if path := filepath.Dir(file); path != current.path {
				_ = os.Remove(path)
			}
		}
	}
}

// enableForChildren enables a controller for the children of d, which is the v2 cgroup that the server started in.
// The kernel allows this only in a cgroup that has no processes, so the server first moves into a child cgroup.
func (d directory) enableForChildren(controller string) error {
	available := strings.Fields(d.read("cgroup.controllers"))
	if !slices.Contains(available, controller) {
		return fmt.Errorf("%s was not given the %s controller", d.path, controller)
	}
	pids := strings.Fields(d.read("cgroup.procs"))
	if len(pids) > 0 && !d.isRoot() {
		if err := d.moveServerToChild(pids); err != nil {
			return err
		}
	}
	return d.write("cgroup.subtree_control", "+"+controller)
}

// isRoot reports whether d is the root of the v2 hierarchy, which is the only cgroup with no cgroup.type file.
// The root can enable controllers for its children even while it has processes.
func (d directory) isRoot() bool { return d.read("cgroup.type") == "" }

// serverCgroupName returns the name of the v2 cgroup that holds the server's own process.
func serverCgroupName() string { return fmt.Sprint("server-", os.Getpid()) }

// moveServerToChild moves this process into a child of d. pids lists the processes that are in d.
// It returns an error if any other process is in d.
func (d directory) moveServerToChild(pids []string) error {
	if !slices.Equal(pids, []string{strconv.Itoa(os.Getpid())}) {
		return errors.New("the server shares its cgroup; 'systemd-run --user --scope -p Delegate=yes stoke serve' gives it one")
	}
	child := directory{path: filepath.Join(d.path, serverCgroupName()), isV2: true}
	if err := os.MkdirAll(child.path, 0o755); err != nil {
		return err
	}
	return child.write("cgroup.procs", "0")
}
