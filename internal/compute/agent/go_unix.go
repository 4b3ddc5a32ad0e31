//go:build unix

package agent

import (
	"cmp"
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

// goMain makes a program of a package that was written as a plugin. Its names keep clear of the package's own.
const goMain = `package main

import stoke_host %q

func main() { stoke_host.Main(stoke_host.Symbols(map[string]interface{}{%s})) }
`

func buildGo(b *build) error {
	b.fallBack("CGO_ENABLED", "0")
	b.env["GOFLAGS"] = NoDebugInfo + " " + b.env["GOFLAGS"] + " -modcacherw -buildvcs=false" // a user's -gcflags comes later, and wins
	if name := filepath.Base(b.source); b.source != b.path("source") && filepath.Ext(name) != ".go" {
		if err := os.Rename(b.source, filepath.Join(b.dir, "main.go")); err != nil {
			return err
		}
	}
	if !b.has("go.mod") {
		fmt.Fprintln(b.log, "there is no go.mod, so imports get their latest versions")
		if err := os.WriteFile(filepath.Join(b.dir, "go.mod"), []byte("module function\n"), 0o644); err != nil {
			return err
		}
	}
	if !b.has("go.sum") && !b.has("vendor") {
		if err := b.run("go", "mod", "tidy"); err != nil {
			return err
		}
	}
	if err := b.addGoMain(); err != nil {
		return err
	}

	tags := goTag
	for flag := range strings.FieldsSeq(b.env["GOFLAGS"]) {
		if more, ok := strings.CutPrefix(flag, "-tags="); ok {
			tags += "," + more
		}
	}
	b.deployment = b.path("deployment")
	b.announce([]string{"go", "build"})
	return b.execute("go build", b.log, []string{"go", "build", "-trimpath", "-tags", tags, "-ldflags", "-s -w", "-o", b.deployment})
}

func (b *build) addGoMain() error {
	listed, err := b.ask("go", "list", "-e", "-find", "-json")
	var pkg struct {
		Name, ImportPath  string
		GoFiles, CgoFiles []string
	}
	if err = cmp.Or(err, json.Unmarshal([]byte(listed), &pkg)); err != nil {
		return err
	} else if len(pkg.GoFiles)+len(pkg.CgoFiles) == 0 {
		return errors.New("there is no Go file at the top of the source, where the handler should be; add one in package main that exports it, such as var Handler = api.Routes()")
	} else if pkg.Name != "main" && pkg.Name != "" {
		return fmt.Errorf("the handler must be in package main, not %s", pkg.Name)
	}
	var symbols []string
	for _, name := range slices.Concat(pkg.GoFiles, pkg.CgoFiles) {
		found, err := openUp(filepath.Join(b.dir, name))
		if err != nil {
			return err
		}
		symbols = append(symbols, found...)
	}
	host, err := fs.Sub(runtimes.Files(), "go/host")
	return cmp.Or(err, os.CopyFS(filepath.Join(b.dir, "stokehost"), host),
		os.WriteFile(filepath.Join(b.dir, "stoke_main.go"), fmt.Appendf(nil, goMain, pkg.ImportPath+"/stokehost", strings.Join(symbols, ", ")), 0o644))
}

// openUp returns what a file exports, as a plugin would: its functions, and pointers to its
// variables. It renames the file's main function, which a plugin never runs either.
func openUp(path string) (symbols []string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, filepath.Base(path), text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	add := func(name *ast.Ident, operator string) {
		if name.IsExported() {
			symbols = append(symbols, fmt.Sprintf("%q: %s%s", name.Name, operator, name.Name))
		}
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil && decl.Name.Name == "main" {
				copy(text[positions.Position(decl.Name.Pos()).Offset:], "_   ")
			} else if decl.Recv == nil && decl.Type.TypeParams == nil {
				add(decl.Name, "")
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				if values, ok := spec.(*ast.ValueSpec); ok && decl.Tok == token.VAR {
					for _, name := range values.Names {
						add(name, "&")
					}
				}
			}
		}
	}
	return symbols, os.WriteFile(path, text, 0o644)
}
