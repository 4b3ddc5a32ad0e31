package local

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestTheResolversCopyFollowsAFileThatIsReplaced(t *testing.T) {
	dir := stoketest.Dir(t, map[string]string{"machine": "nameserver 192.0.2.100\n", "next": "nameserver 192.0.2.2\n"})
	r := &resolverCopy{from: filepath.Join(dir, "machine"), to: filepath.Join(dir, "copy")}
	r.refresh()
	mounted, err := os.Open(r.to) // a mount holds the file as a descriptor does
	stoketest.Must(t, err)
	defer mounted.Close()

	stoketest.Must(t, os.Rename(filepath.Join(dir, "next"), r.from))
	r.refresh()
	seen, err := io.ReadAll(mounted)
	stoketest.Must(t, err)
	stoketest.Equal(t, "what a sandbox sees", string(seen), "nameserver 192.0.2.2\n")
}
