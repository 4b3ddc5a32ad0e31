//go:build unix

package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/runtimes"
)

// goMainTemplate is the main file that is added to a Go function's package, to turn a package written as a plugin into a program.
// It imports the host under an unusual name, which will not collide with the names that the package declares.
const goMainTemplate = `package main

import stoke_host %q

func main() { stoke_host.Main(stoke_host.Symbols(map[string]interface{}{%s})) }
`

func init() { recipes["go"] = buildGo }

// buildGo compiles a Go function and the host package into one executable.
func buildGo(b *build) error {
	b.setDefaultVariable("CGO_ENABLED", "0")
	// The user's flags follow NoDebugInfo, so that the user's -gcflags overrides it.
	b.env["GOFLAGS"] = NoDebugInfo + " " + b.env["GOFLAGS"] + " -modcacherw -buildvcs=false"
	if err := b.prepareGoModule(); err != nil {
		return err
	}
	if err := b.addGoMain(); err != nil {
		return err
	}

	// A -tags argument overrides the tags in GOFLAGS, so the user's tags are repeated in the argument.
	tags := functionBuildTag
	for flag := range strings.FieldsSeq(b.env["GOFLAGS"]) {
		if userTags, ok := strings.CutPrefix(flag, "-tags="); ok {
			tags += "," + userTags
		}
	}
	b.deployPath = b.path("deployment")
	b.logCommand([]string{"go", "build"})
	return b.execute("go build", b.log, []string{"go", "build", "-trimpath", "-tags", tags, "-ldflags", "-s -w", "-o", b.deployPath})
}

// prepareGoModule adds what the source lacks to be a Go module: a .go extension on a single file, go.mod and go.sum.
func (b *build) prepareGoModule() error {
	isSingleFile := b.sourcePath != b.path("source")
	if isSingleFile && filepath.Ext(b.sourcePath) != ".go" {
		if err := os.Rename(b.sourcePath, filepath.Join(b.workDir, "main.go")); err != nil {
			return err
		}
	}
	if !b.hasFile("go.mod") {
		fmt.Fprintln(b.log, "there is no go.mod, so imports get their latest versions")
		if err := os.WriteFile(filepath.Join(b.workDir, "go.mod"), []byte("module function\n"), 0o644); err != nil {
			return err
		}
	}
	if b.hasFile("go.sum") || b.hasFile("vendor") {
		return nil
	}
	return b.run("go", "mod", "tidy")
}

// A goPackage holds the fields of 'go list -json' that a build uses.
type goPackage struct {
	Name, ImportPath  string
	GoFiles, CgoFiles []string
}

// listMainPackage describes the package in the working directory. It returns an error if that is not a main package.
func (b *build) listMainPackage() (*goPackage, error) {
	listing, err := b.captureOutput("go", "list", "-e", "-find", "-json")
	if err != nil {
		return nil, err
	}
	var pkg goPackage
	if err := json.Unmarshal([]byte(listing), &pkg); err != nil {
		return nil, err
	}
	if len(pkg.GoFiles)+len(pkg.CgoFiles) == 0 {
		return nil, errors.New("there is no Go file at the top of the source, where the handler should be; add one in package main that exports it, such as var Handler = api.Routes()")
	}
	if pkg.Name != "main" && pkg.Name != "" {
		return nil, fmt.Errorf("the handler must be in package main, not %s", pkg.Name)
	}
	return &pkg, nil
}

// addGoMain copies the host package into the module, and generates a main function that passes the exported symbols to the host.
func (b *build) addGoMain() error {
	pkg, err := b.listMainPackage()
	if err != nil {
		return err
	}
	var symbols []string
	for _, name := range slices.Concat(pkg.GoFiles, pkg.CgoFiles) {
		fileSymbols, err := convertGoFile(filepath.Join(b.workDir, name))
		if err != nil {
			return err
		}
		symbols = append(symbols, fileSymbols...)
	}
	hostSources, err := fs.Sub(runtimes.Named(b.Recipe).Sources, "go/host")
	if err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(b.workDir, "stokehost"), hostSources); err != nil {
		return err
	}
	mainFile := fmt.Appendf(nil, goMainTemplate, pkg.ImportPath+"/stokehost", strings.Join(symbols, ", "))
	return os.WriteFile(filepath.Join(b.workDir, "stoke_main.go"), mainFile, 0o644)
}

// convertGoFile disables the main function in a source file, and returns the file's exported symbols.
// This imitates a Go plugin, whose main function is never run.
func convertGoFile(path string) (symbols []string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, filepath.Base(path), text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	for _, decl := range file.Decls {
		if function, ok := decl.(*ast.FuncDecl); ok && function.Recv == nil && function.Name.Name == "main" {
			// Overwrite "main" with a blank identifier of the same length, so that positions in compiler errors stay correct.
			offset := positions.Position(function.Name.Pos()).Offset
			copy(text[offset:], "_   ")
		}
	}
	return exportedSymbols(file), os.WriteFile(path, text, 0o644)
}

// exportedSymbols returns a file's exported functions and variables, as the source text of map entries.
// As in a Go plugin, the symbol of a variable is a pointer to the variable.
func exportedSymbols(file *ast.File) []string {
	var symbols []string
	addIfExported := func(name *ast.Ident, operator string) {
		if name.IsExported() {
			symbols = append(symbols, fmt.Sprintf("%q: %s%s", name.Name, operator, name.Name))
		}
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil && decl.Type.TypeParams == nil {
				addIfExported(decl.Name, "")
			}
		case *ast.GenDecl:
			if decl.Tok != token.VAR {
				continue
			}
			for _, spec := range decl.Specs {
				for _, name := range spec.(*ast.ValueSpec).Names {
					addIfExported(name, "&")
				}
			}
		}
	}
	return symbols
}
