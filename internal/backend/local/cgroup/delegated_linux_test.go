package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestASystemdUnitsGroupIsUsedOnlyIfItIsDelegated(t *testing.T) {
	// The directories are under a user's service manager, so owning them does not count as delegation.
	root := filepath.Join(t.TempDir(), "user@1000.service")
	createGroup := func(name string) directory {
		dir := filepath.Join(root, name)
		stoketest.Must(t, os.MkdirAll(dir, 0o755))
		return directory{path: dir, isV2: true}
	}
	stoketest.Must(t, createGroup("container").checkDelegated())

	unit := createGroup("stoke.service")
	if err := unit.checkDelegated(); err == nil {
		t.Fatal("a unit without Delegate= is used")
	}
	stoketest.Must(t, unix.Setxattr(unit.path, "user.delegate", []byte("1"), 0))
	stoketest.Must(t, unit.checkDelegated())
}
