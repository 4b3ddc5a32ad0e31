package typescript

import (
	"os"
	"regexp"
	"slices"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file notices code that computes the path of a module while it runs. Such a path cannot be rewritten to name the compiled file.

// computedPath matches an import of anything but a plain string, a search of a directory, and the libraries that load a directory of modules.
var computedPath = regexp.MustCompile(`\b(?:import|require)\(\s*(?:[^'"\s]|['"][^'"]*['"]\s*\+)|readdir|autoload|\*\.(?:\{[\w,.]*)?ts`)

// LoadsModulesByComputedPath reports whether any TypeScript file at or below dir may load a module by a computed path.
func LoadsModulesByComputedPath(dir string) bool {
	return slices.ContainsFunc(codebase.TypeScriptFiles(dir), func(file string) bool {
		text, _ := os.ReadFile(file) // The compiler reports a file that cannot be read.
		return computedPath.Match(text)
	})
}

// scriptPattern matches what esbuild writes for an import such as import(`./routes/${name}.js`), unless that import finds only data.
var scriptPattern = regexp.MustCompile(`__glob\(\{(?:\}|\s*"[^"]*\.[cm]?tsx?")`)

// failComputedImports gives an error to each file with an import that would fail only when a request reaches it.
func (c *compilation) failComputedImports() {
	for _, output := range c.outputs {
		if source := sourceOf(output.Path); scriptPattern.Match(output.Contents) {
			const advice = " imports a module by a computed path; compile the project in its build script, or start it with tsx in its start script"
			c.problems[source] = api.Message{Text: codebase.Relative(c.top, source) + advice}
		}
	}
}
