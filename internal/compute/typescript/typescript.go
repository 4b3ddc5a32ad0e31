// Package typescript compiles a project's TypeScript files to JavaScript that Node.js runs as it is. It checks no types.
//
// Each file is compiled by itself, and its output is put beside it. So __dirname stays right, a module is loaded only once,
// and the build need not know which file a function will load.
package typescript

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// The extensions of the output, for each kind of module. See [codebase.CompiledExtensions].
const (
	esModule = ".mjs"
	commonJS = ".cjs"
)

// A compilation is one attempt to compile a project.
type compilation struct {
	top string
	// outputExtensions maps the absolute path of each TypeScript file to the kind of module that it becomes.
	outputExtensions map[string]string
}

// Compile compiles the TypeScript files at or below top. If it fails, it writes nothing.
// An error names the files by their paths from projectDir.
func Compile(top, projectDir string) error {
	files := codebase.TypeScriptFiles(top)
	outputs, problems := newCompilation(top, files, commonJS).run()
	// A package that does not say that it has ES modules may still use what only they have.
	if slices.ContainsFunc(problems, needsESModule) {
		outputs, problems = newCompilation(top, files, esModule).run()
	}
	if len(problems) > 0 {
		return describe(problems[0], top, projectDir)
	}
	for _, output := range outputs {
		if err := os.WriteFile(output.Path, output.Contents, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func needsESModule(problem api.Message) bool {
	return strings.HasPrefix(problem.Text, "Top-level await") || problem.ID == "empty-import-meta"
}

func describe(problem api.Message, top, projectDir string) error {
	if problem.Location == nil {
		return errors.New(problem.Text)
	}
	file := codebase.Relative(projectDir, filepath.Join(top, problem.Location.File))
	return fmt.Errorf("%s:%d: %s", file, problem.Location.Line, problem.Text)
}

// newCompilation chooses each file's kind of module as Node.js does. byDefault is the kind in a package that does not say.
func newCompilation(top string, files []string, byDefault string) *compilation {
	c := &compilation{top: top, outputExtensions: map[string]string{}}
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

func (c *compilation) run() (outputs []api.OutputFile, problems []api.Message) {
	for extension, format := range map[string]api.Format{esModule: api.FormatESModule, commonJS: api.FormatCommonJS} {
		var entries []api.EntryPoint
		for file, outputExtension := range c.outputExtensions {
			if outputExtension == extension {
				entries = append(entries, api.EntryPoint{InputPath: file, OutputPath: codebase.Relative(c.top, file)})
			}
		}
		if len(entries) == 0 {
			continue
		}
		result := api.Build(api.BuildOptions{
			AbsWorkingDir:       c.top,
			EntryPointsAdvanced: entries,
			Outdir:              c.top,
			OutExtension:        map[string]string{".js": extension},
			Format:              format,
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
		outputs = append(outputs, result.OutputFiles...)
		problems = append(problems, result.Errors...)
	}
	return outputs, problems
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
