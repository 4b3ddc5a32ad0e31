package local

import (
	"bytes"
	"os"
	"sync"
)

// resolverPath is where programs read which name servers to ask.
const resolverPath = "/etc/resolv.conf"

// A resolverCopy is the file that sandboxes with namespaces have at resolverPath. Network managers replace
// the machine's file, and a mount of the old one would go stale or vanish. The copy is rewritten in place.
type resolverCopy struct {
	from, to string

	mu      sync.Mutex
	content []byte
}

// refresh brings the copy up to date. If the machine's file is missing for a moment, the copy stays as it is.
func (r *resolverCopy) refresh() {
	r.mu.Lock()
	defer r.mu.Unlock()
	content, err := os.ReadFile(r.from)
	if err == nil && !bytes.Equal(content, r.content) && os.WriteFile(r.to, content, 0o644) == nil {
		r.content = content
	}
}
