//go:build unix

package agent

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/runtimes"
)

// usualCodePath is where a runtime finds its code in a pod, and in a sandbox that has namespaces.
const usualCodePath = "/userfunc/deployarchive"

// precompileNode writes the project's [codebase.PrecompiledFile]. It runs none of the project's code.
// If Node fails, the build goes on without the file, which only makes cold starts quicker.
func (b *build) precompileNode() error {
	output := filepath.Join(b.topDir, codebase.PrecompiledFile)
	if err := os.RemoveAll(output); err != nil {
		return err
	}
	hasDependencies := b.hasFile("node_modules") || codebase.IsDir(b.topDir, "node_modules")
	if !hasDependencies || !b.Target.IsBuiltIn {
		return nil
	}
	if err := os.CopyFS(b.path("runtime"), runtimes.Named("node").Sources); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return err
	}

	// V8 accepts a code cache only from a process that had the same flags, and the runtime has none of the build's flags.
	delete(b.env, "NODE_OPTIONS")
	script := filepath.Join(b.path("runtime"), "node", "precompile", "main.mjs")
	runtimeRoot := filepath.Join(usualCodePath, codebase.Relative(b.deployPath, b.topDir))
	command := []string{"node", "--no-warnings", "--experimental-import-meta-resolve", script, b.topDir, runtimeRoot, output}
	if err := b.execute("node", b.log, command); err != nil {
		fmt.Fprintln(b.log, "warning: the modules could not be precompiled, so cold starts will be slower:", err)
		return os.RemoveAll(output)
	}
	var err error
	b.record.PrecompiledLayout, err = codebase.LayoutDigest(b.topDir)
	return err
}
