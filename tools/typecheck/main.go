// Typecheck checks that the module in the current directory compiles for the operating systems
// that its arguments name. It runs only Go's type checker, on the source. Compiling the
// module's dependencies for another system would take minutes.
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

// check returns the errors in a module's packages, and in their dependencies, on one operating system.
func check(dir, system string) error {
	config := &packages.Config{
		// NeedSyntax with NeedDeps reads dependencies from their source, and so compiles nothing.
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
