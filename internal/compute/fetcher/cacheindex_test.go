package fetcher_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A persistentFixture holds a cache that can be restarted.
type persistentFixture struct {
	*fixture
	indexDir     string
	limits       limit.Set
	isDiskBroken atomic.Bool
}

// restart opens the cache again, as a new server does in a boot of the machine.
func (f *persistentFixture) restart(bootID string) {
	if f.indexDir == "" {
		f.indexDir = f.t.TempDir()
	} else {
		f.Close()
	}
	var err error
	machine := fetcher.Machine{BootID: bootID, Sync: f.sync}
	f.Cache, err = fetcher.OpenPersistentCache(f.cacheDir, f.indexDir, machine, f, f.limits)
	stoketest.Must(f.t, err)
}

func TestCodeIsKeptAcrossARestartOnlyIfItIsKnownToBeWhole(t *testing.T) {
	for name, tc := range map[string]struct {
		meanwhile func(*persistentFixture, fetcher.Code)
		nextBoot  string
		wantKept  bool
	}{
		"the server restarts":          {func(*persistentFixture, fetcher.Code) {}, "first", true},
		"the power fails at once":      {func(*persistentFixture, fetcher.Code) {}, "second", false},
		"the power fails after a sync": {func(*persistentFixture, fetcher.Code) { stoketest.Advance(time.Minute) }, "second", true},
		"the next server syncs": {func(f *persistentFixture, _ fetcher.Code) {
			f.restart("first")
			stoketest.Advance(time.Minute)
		}, "second", true},
		"the sync fails": {func(f *persistentFixture, _ fetcher.Code) {
			f.isDiskBroken.Store(true)
			stoketest.Advance(time.Minute)
			f.isDiskBroken.Store(false)
			f.restart("first")
			stoketest.Advance(time.Minute)
		}, "second", false},
		"the code is invalidated": {func(f *persistentFixture, code fetcher.Code) {
			f.Invalidate(code)
			stoketest.Advance(time.Minute)
		}, "first", false},
		"the archive is deleted": {func(f *persistentFixture, code fetcher.Code) {
			stoketest.Must(f.t, os.Remove(filepath.Join(f.blobDir, code.Namespace, code.Sum)))
		}, "first", false},
		"the limit is lowered": {func(f *persistentFixture, _ fetcher.Code) { f.limits.CodeCache.Max = 1 }, "first", false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := &persistentFixture{fixture: newFixture(t, 0), limits: limit.Defaults()}
				f.restart("first")
				code := f.put("code")
				before, _ := f.acquire(code) // The code is still in use when the server ends.
				tc.meanwhile(f, code)
				stoketest.Must(t, os.Mkdir(filepath.Join(f.cacheDir, "half-unpacked"), 0o755))

				f.restart(tc.nextBoot)
				defer f.Close()
				if !tc.wantKept {
					f.wantCached(0)
					return
				}
				after, _ := f.acquire(code)
				stoketest.Equal(t, "the code's path", after, before)
				wantFile(t, after, "code")
				f.wantCached(1)
			})
		})
	}
}

func (f *persistentFixture) sync() error {
	if f.isDiskBroken.Load() {
		return errors.New("the disk has failed")
	}
	return nil
}
