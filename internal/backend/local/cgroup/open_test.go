package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAReloadedServerUsesTheCgroupThatItFirstStartedIn(t *testing.T) {
	// These files stand for a v2 hierarchy in which the server has already moved to its child cgroup.
	group := fmt.Sprint("unit/stoke-", os.Getpid())
	root := stoketest.Dir(t, map[string]string{
		"unit/cgroup.controllers":         "memory",
		"unit/cgroup.subtree_control":     "",
		group + "/cgroup.subtree_control": "",
	})
	memberships := []procfs.Cgroup{{Path: "/unit/" + serverCgroupName()}}
	mounts := []*procfs.MountInfo{{FSType: "cgroup2", Root: "/", MountPoint: root}}
	dir, err := openController(Memory, "stoke", memberships, mounts)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the group's directory", dir.path, filepath.Join(root, group))
}
