package local

import (
	"bytes"
	"os"
	"sync"
)

// resolverPath is the file from which programs read the addresses of DNS servers.
const resolverPath = "/etc/resolv.conf"

// A resolverCopy is a copy of the machine's resolv.conf, which is mounted in every sandbox that has namespaces.
//
// The machine's file is not mounted, because network managers replace that file, and a mount of the old file
// would go stale or vanish. The copy is overwritten in place, so existing mounts see each change.
type resolverCopy struct {
	// source is the path of the machine's file, and path is the path of the copy.
	source, path string

	mu sync.Mutex
	// content is what was last written to the copy.
	content []byte
}

// refresh rewrites the copy if the machine's file has changed.
// If the machine's file is missing, as it can be while it is replaced, the copy is left unchanged.
func (r *resolverCopy) refresh() {
	r.mu.Lock()
	defer r.mu.Unlock()
	content, err := os.ReadFile(r.source)
	if err != nil || bytes.Equal(content, r.content) {
		return
	}
	if err := os.WriteFile(r.path, content, 0o644); err == nil {
		r.content = content
	}
}
