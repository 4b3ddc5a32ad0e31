package local

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/compute/fetcher"
)

// openCodeCache opens the cache of unpacked code, with the code that the last server left in it.
// If the sandbox's layers let functions change their code, the cache starts empty, and is not kept.
func (d *Driver) openCodeCache(source fetcher.Source) (err error) {
	dir := filepath.Join(d.dir, codeCacheDir)
	indexDir := filepath.Join(d.dir, codeIndexDir)
	if isCodeWritable := !d.layers.Namespaces && d.layers.Landlock == 0; isCodeWritable {
		if err := errors.Join(os.RemoveAll(indexDir), forceRemoveAll(dir)); err != nil {
			return err
		}
		d.codeCache, err = fetcher.OpenCache(dir, source, d.limits)
		return err
	}

	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	machine := fetcher.Machine{
		// On a system with no such file, each start of the server counts as a new boot.
		BootID: cmp.Or(string(bootID), rand.Text()),
		Sync:   func() error { return syncFileSystem(d.dir) },
	}
	d.codeCache, err = fetcher.OpenPersistentCache(dir, indexDir, machine, source, d.limits)
	return err
}
