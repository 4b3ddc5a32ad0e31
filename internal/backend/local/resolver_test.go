package local

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestTheResolverCopyFollowsAFileThatIsReplaced(t *testing.T) {
	dir := stoketest.Dir(t, map[string]string{"machine": "nameserver 192.0.2.100\n", "next": "nameserver 192.0.2.2\n"})
	resolver := &resolverCopy{source: filepath.Join(dir, "machine"), path: filepath.Join(dir, "copy")}
	resolver.refresh()
	// An open descriptor stands in for a sandbox's mount. Both keep referring to the same file if its path is replaced.
	mounted, err := os.Open(resolver.path)
	stoketest.Must(t, err)
	defer mounted.Close()

	stoketest.Must(t, os.Rename(filepath.Join(dir, "next"), resolver.source))
	resolver.refresh()
	seen, err := io.ReadAll(mounted)
	stoketest.Must(t, err)
	stoketest.Equal(t, "what a sandbox sees", string(seen), "nameserver 192.0.2.2\n")
}
