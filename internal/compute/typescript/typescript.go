// Package typescript compiles a project's TypeScript files to JavaScript that Node.js runs as it is. It checks no types.
//
// Each file is compiled by itself, and its output is put beside it. So __dirname stays right, a module is loaded only once,
// and the build need not know which file a function will load.
package typescript

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// The extensions of the output, for each kind of module. See [codebase.CompiledExtensions].
const (
	esModule = ".mjs"
	commonJS = ".cjs"
)

var formats = map[string]api.Format{esModule: api.FormatESModule, commonJS: api.FormatCommonJS}

// A compilation is one attempt to compile a project.
type compilation struct {
	top string
	// outputExtensions maps the absolute path of each TypeScript file to the kind of module that it becomes.
	outputExtensions map[string]string

	outputs  []api.OutputFile
	warnings []api.Message
	// problems holds the error of each file that cannot be compiled, or that imports such a file.
	problems map[string]api.Message

	mu sync.Mutex
	// importers lists the files that import each file.
	importers map[string][]string
}

// Compile compiles the TypeScript files at or below top, and writes warnings about tsconfig.json to log.
//
// A file that cannot be compiled is not an error, because no function may load it. That file, and each file that imports it,
// gets its error message in place of an output. The message names files by their paths from projectDir.
func Compile(top, projectDir string, log io.Writer) error {
	files := codebase.TypeScriptFiles(top)
	c := newCompilation(top, files, commonJS)
	c.run()
	for _, warning := range c.warnings {
		if warning.ID == "tsconfig.json" {
			fmt.Fprintln(log, "warning:", describe(warning, top, projectDir))
		}
	}
	if err := c.writeOutputs(); err != nil {
		return err
	}
	// A package that does not say that it has ES modules may still have files that use what only ES modules have.
	// Those files need all that they import as ES modules too. A file that has both outputs is loaded as CommonJS.
	if slices.ContainsFunc(slices.Collect(maps.Values(c.problems)), needsESModule) {
		c = newCompilation(top, files, esModule)
		c.run()
		if err := c.writeOutputs(); err != nil {
			return err
		}
	}
	for file, problem := range c.problems {
		if err := os.WriteFile(file+codebase.CompileErrorExtension, []byte(describe(problem, top, projectDir)), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (c *compilation) writeOutputs() error {
	for _, output := range c.outputs {
		if _, hasFailed := c.problems[sourceOf(output.Path)]; hasFailed {
			continue
		}
		if err := os.WriteFile(output.Path, output.Contents, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// sourceOf returns the TypeScript file from which a compiled file or its source map was made.
func sourceOf(output string) string {
	code := strings.TrimSuffix(output, ".map")
	return strings.TrimSuffix(code, filepath.Ext(code))
}

func needsESModule(problem api.Message) bool {
	return strings.HasPrefix(problem.Text, "Top-level await") || problem.ID == "empty-import-meta"
}

func describe(problem api.Message, top, projectDir string) string {
	if problem.Location == nil {
		return problem.Text
	}
	file := codebase.Relative(projectDir, filepath.Join(top, problem.Location.File))
	return fmt.Sprintf("%s:%d: %s", file, problem.Location.Line, problem.Text)
}

// newCompilation chooses each file's kind of module as Node.js does. byDefault is the kind in a package that does not say.
func newCompilation(top string, files []string, byDefault string) *compilation {
	c := &compilation{top: top, outputExtensions: map[string]string{}, problems: map[string]api.Message{}, importers: map[string][]string{}}
	for _, file := range files {
		extension := strings.ToLower(filepath.Ext(file))
		switch {
		case extension == ".cts":
			c.outputExtensions[file] = commonJS
		case extension == ".mts" || isInModulePackage(file, top):
			c.outputExtensions[file] = esModule
		default:
			c.outputExtensions[file] = byDefault
		}
	}
	return c
}

func isInModulePackage(file, top string) bool {
	dir := codebase.FindAbove(filepath.Dir(file), top, "package.json")
	if dir == "" {
		return false
	}
	pkg, err := codebase.ReadNodePackage(dir)
	return err == nil && pkg.Type == "module"
}

// run compiles all files of one kind together. If that fails, it compiles them one by one, because a failed build has no output at all.
func (c *compilation) run() {
	for _, extension := range []string{esModule, commonJS} {
		files := slices.Sorted(maps.Keys(c.outputExtensions))
		files = slices.DeleteFunc(files, func(file string) bool { return c.outputExtensions[file] != extension })
		if len(files) == 0 || len(c.build(files, extension)) == 0 {
			continue
		}
		for _, file := range files {
			if problems := c.build([]string{file}, extension); len(problems) > 0 {
				c.problems[file] = problems[0]
			}
		}
	}
	c.failComputedImports()
	for _, file := range slices.Sorted(maps.Keys(c.problems)) {
		c.failImportersOf(file)
	}
}

func (c *compilation) failImportersOf(file string) {
	for _, importer := range c.importers[file] {
		if _, hasFailed := c.problems[importer]; !hasFailed {
			c.problems[importer] = c.problems[file]
			c.failImportersOf(importer)
		}
	}
}

// build compiles files to one kind of module, and returns the errors.
func (c *compilation) build(files []string, extension string) []api.Message {
	var entries []api.EntryPoint
	for _, file := range files {
		entries = append(entries, api.EntryPoint{InputPath: file, OutputPath: codebase.Relative(c.top, file)})
	}
	result := api.Build(api.BuildOptions{
		AbsWorkingDir:       c.top,
		EntryPointsAdvanced: entries,
		Outdir:              c.top,
		OutExtension:        map[string]string{".js": extension},
		Format:              formats[extension],
		Platform:            api.PlatformNode,
		Target:              api.ES2022,
		Loader:              map[string]api.Loader{".TS": api.LoaderTS},
		Sourcemap:           api.SourceMapLinked,
		SourcesContent:      api.SourcesContentExclude,
		// Only a bundling build resolves imports. The plugin then keeps nearly every import out of the bundle.
		Bundle:      true,
		TreeShaking: api.TreeShakingFalse,
		MainFields:  []string{"main"},
		Conditions:  []string{},
		Plugins:     []api.Plugin{{Name: "imports", Setup: c.setUpImports}},
		LogOverride: map[string]api.LogLevel{"empty-import-meta": api.LogLevelError},
	})
	c.outputs = append(c.outputs, result.OutputFiles...)
	if c.warnings == nil {
		c.warnings = result.Warnings // Each later build would repeat them.
	}
	return result.Errors
}

// setUpImports rewrites each import so that Node.js finds what TypeScript would find.
// Node.js knows nothing of tsconfig.json's paths, nor of a .js that stands for .ts, and its ES modules need their extensions.
func (c *compilation) setUpImports(build api.PluginBuild) {
	type isNested struct{}
	build.OnResolve(api.OnResolveOptions{Filter: ".*"}, func(args api.OnResolveArgs) (api.OnResolveResult, error) {
		if args.Kind == api.ResolveEntryPoint || args.PluginData == (isNested{}) {
			return api.OnResolveResult{}, nil
		}
		resolved := build.Resolve(args.Path, api.ResolveOptions{Importer: args.Importer, ResolveDir: args.ResolveDir, Kind: args.Kind, PluginData: isNested{}})
		if len(resolved.Errors) > 0 || resolved.External {
			// This is one of Node's own modules, or a module that Node reports as missing if the import is ever reached.
			return api.OnResolveResult{Path: args.Path, External: true}, nil
		}
		return c.rewriteImport(args, resolved.Path), nil
	})
}

// rewriteImport returns the import to write for a specifier that resolves to the file target.
func (c *compilation) rewriteImport(args api.OnResolveArgs, target string) api.OnResolveResult {
	byPath := api.OnResolveResult{Path: "./" + codebase.Relative(args.ResolveDir, target), External: true}
	if extension := c.outputExtensions[target]; extension != "" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.importers[target] = append(c.importers[target], args.Importer)
		byPath.Path += extension
		return byPath
	}
	// Node.js can import neither of these from an ES module, so they are bundled.
	if codebase.IsTypeScript(target) || (filepath.Ext(target) == ".json" && len(args.With) == 0) {
		return api.OnResolveResult{Path: target}
	}
	isInstalled := strings.Contains(target, "/node_modules/")
	lacksExtension := strings.Contains(args.Path, "/") && (strings.HasSuffix(target, args.Path+".js") || strings.HasSuffix(target, args.Path+"/index.js"))
	if isInstalled && !lacksExtension {
		return api.OnResolveResult{Path: args.Path, External: true}
	}
	return byPath
}
