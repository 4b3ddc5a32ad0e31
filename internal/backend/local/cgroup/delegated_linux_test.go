package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestASystemdUnitsGroupIsUsedOnlyIfItIsDelegated(t *testing.T) {
	// These are below a user's manager, where it says nothing who owns them.
	root := filepath.Join(t.TempDir(), "user@1000.service")
	group := func(name string) place {
		dir := filepath.Join(root, name)
		stoketest.Must(t, os.MkdirAll(dir, 0o755))
		return place{dir, true}
	}
	stoketest.Must(t, group("container").checkDelegated())

	unit := group("stoke.service")
	if err := unit.checkDelegated(); err == nil {
		t.Fatal("a unit without Delegate= is used")
	}
	stoketest.Must(t, unix.Setxattr(unit.dir, "user.delegate", []byte("1"), 0))
	stoketest.Must(t, unit.checkDelegated())
}
