// Command typecheck checks that the module in the current directory compiles for each operating
// system that is given as an argument. It runs only Go's type checker, because compiling
// the module's dependencies for another system would take minutes.
package main

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	for _, system := range os.Args[1:] {
		if err := check(".", system); err != nil {
			fmt.Fprintf(os.Stderr, "the module does not compile for %s:\n%v\n", system, err)
			os.Exit(1)
		}
	}
}

// check type-checks the module in dir and its dependencies for one operating system, and returns all the errors.
func check(dir, system string) error {
	config := &packages.Config{
		// With both NeedSyntax and NeedDeps, dependencies are loaded from source, so nothing is compiled.
		Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes,
		Dir:  dir,
		Env:  append(os.Environ(), "GOOS="+system, "CGO_ENABLED=0"),
	}
	roots, err := packages.Load(config, "./...")
	if err != nil {
		return err
	}
	var problems []error
	for pkg := range packages.Postorder(roots) {
		for _, problem := range pkg.Errors {
			problems = append(problems, problem)
		}
	}
	return errors.Join(problems...)
}
