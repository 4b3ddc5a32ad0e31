//go:build unix

package agent

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"slices"
	"strings"

	"github.com/stokefn/stoke/runtimes/go/host"
)

// This file reads the source of a Go main package, to learn what it exports and what its func main does.

// renamedMain is the name that the package's own func main gets, so that a generated func main can call it.
const renamedMain = "stoke_main"

// A goSource describes the declarations of a main package.
type goSource struct {
	// symbols are the exported functions and variables, as the source text of map entries.
	// As in a Go plugin, the symbol of a variable is a pointer to the variable.
	symbols []string
	// mainFunc is nil if the package has no func main.
	mainFunc *ast.FuncDecl
	// mentions lists the names that each function and variable mentions. The name of a method begins with a dot.
	mentions map[string][]string
}

// addFile reads a file of the package, and renames its func main. The file's lines keep their numbers.
func (s *goSource) addFile(path, displayName string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, displayName, text, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			s.addFunc(decl)
			if decl == s.mainFunc {
				offset := positions.Position(decl.Name.Pos()).Offset
				text = slices.Replace(text, offset, offset+len("main"), []byte(renamedMain)...)
			}
		case *ast.GenDecl:
			s.addVariables(decl)
		}
	}
	return os.WriteFile(path, text, 0o644)
}

func (s *goSource) addFunc(decl *ast.FuncDecl) {
	name := decl.Name.Name
	if decl.Recv != nil {
		name = "." + name
	}
	if name == "main" {
		s.mainFunc = decl
	}
	if token.IsExported(name) && decl.Type.TypeParams == nil {
		s.symbols = append(s.symbols, fmt.Sprintf("%q: %[1]s", name))
	}
	if decl.Body != nil {
		s.mentions[name] = append(s.mentions[name], namesIn(decl.Body)...)
	}
}

func (s *goSource) addVariables(decl *ast.GenDecl) {
	if decl.Tok != token.VAR {
		return
	}
	for _, spec := range decl.Specs {
		variables := spec.(*ast.ValueSpec)
		for _, name := range variables.Names {
			if name.IsExported() {
				s.symbols = append(s.symbols, fmt.Sprintf("%q: &%[1]s", name.Name))
			}
			s.mentions[name.Name] = nil
			for _, value := range variables.Values {
				s.mentions[name.Name] = append(s.mentions[name.Name], namesIn(value)...)
			}
		}
	}
}

// namesIn returns the identifiers that a node mentions. A field or a method, such as the Handler of http.Handler, begins with a dot.
func namesIn(node ast.Node) []string {
	var names []string
	ast.Inspect(node, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Ident:
			names = append(names, node.Name)
		case *ast.SelectorExpr:
			names = append(append(names, namesIn(node.X)...), "."+node.Sel.Name)
			return false
		case *ast.KeyValueExpr:
			names = append(names, namesIn(node.Value)...)
			return false
		}
		return true
	})
	return names
}

// runsMain reports whether the package's func main is what serves requests.
// It is not if it is only a placeholder, or if the package exports a Handler that the program itself has no use for.
func (s *goSource) runsMain() bool {
	if s.mainFunc == nil || isPlaceholder(s.mainFunc) {
		return false
	}
	_, exportsHandler := s.mentions[host.DefaultEntry]
	isUsed := map[string]bool{}
	s.markUsed("main", isUsed)
	s.markUsed("init", isUsed)
	return !exportsHandler || isUsed[host.DefaultEntry]
}

func (s *goSource) markUsed(name string, isUsed map[string]bool) {
	if isUsed[name] {
		return
	}
	isUsed[name] = true
	for _, mentioned := range s.mentions[name] {
		s.markUsed(mentioned, isUsed)
	}
}

// isPlaceholder reports whether a function does nothing but print and exit.
func isPlaceholder(function *ast.FuncDecl) bool {
	for node := range ast.Preorder(function) {
		call, isCall := node.(*ast.CallExpr)
		if !isCall {
			continue
		}
		callee := strings.Join(namesIn(call.Fun), "")
		isPrint := strings.HasPrefix(callee, "fmt.") || strings.HasPrefix(callee, "log.") || strings.HasPrefix(callee, "print")
		if !isPrint && callee != "panic" && callee != "os.Exit" {
			return false
		}
	}
	return true
}
