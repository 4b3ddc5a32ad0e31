package codebase_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestThePrecompiledFileIsKeptOnlyWhileRequestsResolveAsTheyDid(t *testing.T) {
	for edited, wantKept := range map[string]bool{
		"index.js":                    true, // The runtime checks the text of each module itself.
		"node_modules/a/.DS_Store":    true,
		"node_modules/a/package.json": false,
		"node_modules/a.js":           false,
		codebase.RecordFile:           false,
	} {
		root := stoketest.Dir(t, map[string]string{"index.js": "", "node_modules/a/package.json": `{"main": "a"}`, codebase.PrecompiledFile: ""})
		digest, err := codebase.LayoutDigest(root)
		stoketest.Must(t, err)
		stoketest.Must(t, codebase.Record{PrecompiledLayout: digest}.Write(root))

		stoketest.Must(t, os.WriteFile(filepath.Join(root, edited), []byte(`{"main": "b"}`), 0o644))
		stoketest.Must(t, codebase.RemoveStalePrecompiled(root))
		stoketest.Equal(t, "whether the file is kept after a change to "+edited, codebase.IsFile(root, codebase.PrecompiledFile), wantKept)
	}
}
