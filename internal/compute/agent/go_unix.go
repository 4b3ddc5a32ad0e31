//go:build unix

package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	gomodule "golang.org/x/mod/module"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/runtimes"
)

// goMainTemplate is the main file that is added to a Go function's package. The executable can then serve the package's
// exported handlers, or run the package's own func main, and each function that uses it can choose.
// The file imports the host under an unusual name, which will not collide with the names that the package declares.
const goMainTemplate = `package main

import stoke_host %q

func main() {
	if stoke_host.IsHandover() {
		stoke_host.Main(stoke_host.Symbols(map[string]interface{}{%s}))
	}
	%s
}
`

func init() { recipes["go"] = buildGo }

// buildGo compiles each of a project's main packages, with the host package, into an executable. The result keeps the project's data files.
func buildGo(b *build) error {
	b.setDefaultVariable("CGO_ENABLED", "0")
	// The user's flags follow NoDebugInfo, so that the user's -gcflags overrides it.
	b.env["GOFLAGS"] = NoDebugInfo + " " + b.env["GOFLAGS"] + " -modcacherw -buildvcs=false"
	if err := b.prepareGoModule(); err != nil {
		return err
	}
	packages, err := b.findMainPackages()
	if err != nil {
		return err
	}
	hasTopProgram := packages[0].Dir == b.workDir
	for _, pkg := range packages {
		err := b.buildGoProgram(pkg)
		if err != nil && hasTopProgram && pkg.Dir != b.workDir {
			// The top program runs by default, and does not need this one.
			fmt.Fprintln(b.log, codebase.Relative(b.workDir, pkg.Dir), "is left out, because it does not build")
		} else if err != nil {
			return err
		}
	}
	if b.Packed {
		return b.useExecutableAsResult(hasTopProgram)
	}
	if err := b.removeGoSource(); err != nil {
		return err
	}
	b.chooseGoWorkingDir()
	return nil
}

// useExecutableAsResult is for an environment that keeps archives packed. Such a result has no record, so only its handler can run.
func (b *build) useExecutableAsResult(hasTopProgram bool) error {
	program := b.record.Programs[0]
	if program.RunsMain || (!hasTopProgram && len(b.record.Programs) > 1) {
		return errors.New("an environment with keeparchive can run only the exported handler of one main package, and not a func main; use another environment")
	}
	b.deployPath = filepath.Join(b.topDir, codebase.ProgramsDir, program.Name)
	return nil
}

// prepareGoModule adds what the source lacks to be a Go module: a .go extension on a single file, go.mod and go.sum.
func (b *build) prepareGoModule() error {
	isSingleFile := b.sourcePath != b.path("source")
	if isSingleFile && filepath.Ext(b.sourcePath) != ".go" {
		if err := os.Rename(b.sourcePath, filepath.Join(b.workDir, "main.go")); err != nil {
			return err
		}
	}
	// go mod tidy does not know the other modules of a workspace.
	if codebase.FindAbove(b.workDir, b.topDir, "go.work") != "" {
		return nil
	}
	module := cmp.Or(codebase.FindAbove(b.workDir, b.topDir, "go.mod"), b.workDir)
	if !codebase.IsFile(module, "go.mod") {
		fmt.Fprintln(b.log, "there is no go.mod, so imports get their latest versions")
		if err := os.WriteFile(filepath.Join(b.workDir, "go.mod"), []byte("module function\n"), 0o644); err != nil {
			return err
		}
	}
	if codebase.IsFile(module, "go.sum") || codebase.IsDir(module, "vendor") {
		return nil
	}
	return b.run("go", "mod", "tidy")
}

// A goPackage holds the fields of 'go list -json' that a build uses.
type goPackage struct {
	Name, ImportPath, Dir string
	GoFiles, CgoFiles     []string
}

// findMainPackages returns the main package in the working directory, followed by the main packages below a cmd directory.
// If there are none of either, it returns all main packages.
func (b *build) findMainPackages() ([]goPackage, error) {
	patterns := []string{"./..."}
	if b.hasFile("go.work") && !b.hasFile("go.mod") {
		listing, err := b.captureOutput("go", "list", "-m", "-f", "{{.Dir}}/...")
		if err != nil {
			return nil, err
		}
		patterns = strings.Split(strings.TrimSpace(listing), "\n")
	}
	all, err := b.listGoPackages(patterns)
	if err != nil {
		return nil, err
	}

	isTop := func(pkg goPackage) bool { return pkg.Dir == b.workDir }
	var usual, others []goPackage
	for _, pkg := range all {
		switch {
		// A package whose files do not parse has no name. It is compiled, so that the compiler reports the error.
		case isTop(pkg) && (pkg.Name == "main" || pkg.Name == ""):
			usual = slices.Insert(usual, 0, pkg)
		case pkg.Name != "main":
		case isBelowCmd(b.workDir, pkg.Dir):
			usual = append(usual, pkg)
		default:
			others = append(others, pkg)
		}
	}
	if len(usual) > 0 {
		return usual, nil
	}
	if len(others) > 0 {
		return others, nil
	}
	if i := slices.IndexFunc(all, isTop); i >= 0 {
		return nil, fmt.Errorf("the handler must be in package main, not %s", all[i].Name)
	}
	return nil, errors.New("the source has no package main; add one that exports a handler, or that has a func main which listens on $PORT")
}

func (b *build) listGoPackages(patterns []string) ([]goPackage, error) {
	listing, err := b.captureOutput(append([]string{"go", "list", "-e", "-find", "-json=Name,ImportPath,Dir,GoFiles,CgoFiles"}, patterns...)...)
	if err != nil {
		return nil, err
	}
	var packages []goPackage
	for decoder := json.NewDecoder(strings.NewReader(listing)); decoder.More(); {
		var pkg goPackage
		if err := decoder.Decode(&pkg); err != nil {
			return nil, err
		}
		if len(pkg.GoFiles)+len(pkg.CgoFiles) > 0 {
			packages = append(packages, pkg)
		}
	}
	return packages, nil
}

// buildGoProgram compiles a main package, and adds the executable to the build's record.
func (b *build) buildGoProgram(pkg goPackage) error {
	source, err := b.addGoMain(pkg)
	if err != nil {
		return err
	}
	unversioned, _, _ := gomodule.SplitPathVersion(pkg.ImportPath)
	program := codebase.Program{Name: path.Base(unversioned), Package: codebase.Relative(b.workDir, pkg.Dir), RunsMain: source.runsMain()}
	if slices.ContainsFunc(b.record.Programs, func(other codebase.Program) bool { return other.Name == program.Name }) {
		program.Name = strings.ReplaceAll(program.Package, "/", "-")
	}

	// A -tags argument overrides the tags in GOFLAGS, so the user's tags are repeated in the argument.
	tags := functionBuildTag
	for flag := range strings.FieldsSeq(b.env["GOFLAGS"]) {
		if userTags, ok := strings.CutPrefix(flag, "-tags="); ok {
			tags += "," + userTags
		}
	}
	target := "./" + program.Package
	b.logCommand([]string{"go", "build", strings.TrimSuffix(target, "/.")})
	executable := filepath.Join(b.topDir, codebase.ProgramsDir, program.Name)
	err = b.execute("go build", b.log, []string{"go", "build", "-trimpath", "-tags", tags, "-ldflags", "-s -w", "-o", executable, target})
	if err == nil {
		b.record.Programs = append(b.record.Programs, program)
	}
	return err
}

// addGoMain copies the host package into a main package's directory, and generates the package's new func main.
func (b *build) addGoMain(pkg goPackage) (*goSource, error) {
	source := &goSource{mentions: map[string][]string{}}
	for _, name := range slices.Concat(pkg.GoFiles, pkg.CgoFiles) {
		file := filepath.Join(pkg.Dir, name)
		if err := source.addFile(file, codebase.Relative(b.workDir, file)); err != nil {
			return nil, err
		}
	}
	hostSources, err := fs.Sub(runtimes.Named(b.Recipe).Sources, "go/host")
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(filepath.Join(pkg.Dir, "stokehost"), hostSources); err != nil {
		return nil, err
	}
	callOfMain := ""
	if source.mainFunc != nil {
		callOfMain = renamedMain + "()"
	}
	mainFile := fmt.Appendf(nil, goMainTemplate, pkg.ImportPath+"/stokehost", strings.Join(source.symbols, ", "), callOfMain)
	return source, os.WriteFile(filepath.Join(pkg.Dir, "stoke_main.go"), mainFile, 0o644)
}

// removeGoSource leaves only the executables and the project's data files.
func (b *build) removeGoSource() error {
	return filepath.WalkDir(b.topDir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "vendor" && codebase.IsFile(path, "modules.txt"):
			return cmp.Or(os.RemoveAll(path), fs.SkipDir)
		case !entry.IsDir() && filepath.Ext(path) == ".go":
			return os.Remove(path)
		}
		return nil
	})
}

// chooseGoWorkingDir makes a program from below a cmd directory run in its module's directory, as it does under "go run ./cmd/api".
func (b *build) chooseGoWorkingDir() {
	module := codebase.FindAbove(b.workDir, b.topDir, "go.mod")
	if module == "" || !isBelowCmd(module, b.workDir) {
		return
	}
	b.record.Project = codebase.Relative(b.topDir, module)
	for i := range b.record.Programs {
		program := &b.record.Programs[i]
		program.Package = codebase.Relative(module, filepath.Join(b.workDir, program.Package))
	}
}

func isBelowCmd(top, dir string) bool {
	return strings.Contains("/"+codebase.Relative(top, dir), "/cmd/")
}
