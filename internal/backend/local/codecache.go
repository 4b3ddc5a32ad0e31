package local

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/compute/fetcher"
)

// openCodeCache opens the cache of unpacked code, with the code that the last server left in it.
func (d *Driver) openCodeCache(source fetcher.Source) (err error) {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	machine := fetcher.Machine{
		// On a system with no such file, each start of the server counts as a new boot.
		BootID: cmp.Or(string(bootID), rand.Text()),
		Sync:   func() error { return syncFileSystem(d.dir) },
	}
	d.codeCache, err = fetcher.OpenLastingCache(filepath.Join(d.dir, codeCacheDir), filepath.Join(d.dir, codeIndexDir), machine, source, d.limits)
	return err
}
