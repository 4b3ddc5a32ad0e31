package local

import (
	"slices"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/backend/local/sandbox"
)

// visibleCacheTime is how long the choice of visible paths is reused. Choosing takes hundreds of system calls,
// which a burst of starts would repeat for each runtime.
const visibleCacheTime = time.Second

// A visibleCache remembers the latest result of [Driver.visibleMounts].
type visibleCache struct {
	mu       sync.Mutex
	needed   []string
	mounts   []sandbox.Mount
	chosenAt time.Time
}

// visibleMounts returns a mount for each of the machine's paths that a sandbox can read. See [Driver.visiblePaths].
func (d *Driver) visibleMounts(needed []string) []sandbox.Mount {
	cache := &d.visibleCache
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if slices.Equal(needed, cache.needed) && time.Since(cache.chosenAt) < visibleCacheTime {
		return cache.mounts
	}
	var mounts []sandbox.Mount
	for _, path := range d.visiblePaths(needed) {
		mounts = append(mounts, sandbox.Mount{Source: path, Target: path, LinkTarget: followLink(path)})
	}
	cache.needed = needed
	cache.mounts = mounts
	cache.chosenAt = time.Now()
	return mounts
}
