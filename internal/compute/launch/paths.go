package launch

import (
	"os"
	"path"
	"path/filepath"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file tells a runtime where the build has put a project's programs, libraries and home files.

// addRuntimePaths fills in the parts of a choice that do not depend on what was chosen.
func (p *project) addRuntimePaths(choice *Choice) (err error) {
	choice.Project = p.record.Project
	choice.Root = codebase.Relative(p.dir, p.root)
	choice.Style = p.Style
	if choice.Static != "" {
		return nil
	}
	choice.Path = p.programDirs()
	if p.runtime == "python" {
		choice.SitePackages = p.sitePackages()
	}
	if p.record.PrecompiledLayout != "" && codebase.IsFile(p.root, codebase.PrecompiledFile) {
		choice.Precompiled = path.Join(choice.Root, codebase.PrecompiledFile)
	}
	choice.Home = path.Join(choice.Root, codebase.HomeDir)
	choice.HomeLinks = homeLinks(filepath.Join(p.root, codebase.HomeDir), ".")

	choice.BuiltWith = p.record.Interpreter
	choice.VersionRules, err = codebase.ReadVersionRules(p.runtime, p.dir, p.root)
	return err
}

// programDirs returns the directories of the programs that the project has installed or built.
func (p *project) programDirs() []string {
	var candidates []string
	for _, dir := range codebase.Ancestors(p.dir, p.root) {
		candidates = append(candidates, filepath.Join(dir, "node_modules", ".bin"))
	}
	candidates = append(candidates, filepath.Join(p.root, codebase.PythonDir, "bin"), filepath.Join(p.root, codebase.ProgramsDir))

	var dirs []string
	for _, dir := range candidates {
		if codebase.IsDir(dir, ".") {
			dirs = append(dirs, codebase.Relative(p.dir, dir))
		}
	}
	return dirs
}

// sitePackages returns the directory of the Python packages that the build has installed, or "".
func (p *project) sitePackages() string {
	libraries := filepath.Join(p.root, codebase.PythonDir, "lib")
	versions, _ := os.ReadDir(libraries) // The directory is missing if nothing was installed.
	if len(versions) == 0 {
		return ""
	}
	return codebase.Relative(p.dir, filepath.Join(libraries, versions[0].Name(), "site-packages"))
}

// sharedHomeDirs are the directories of a HOME that many programs write in. They must stay writable, so only their entries are linked.
var sharedHomeDirs = map[string]bool{".cache": true, ".config": true, ".local": true, ".local/share": true, ".local/state": true}

// homeLinks returns the entries below dir, a directory in the build's home, that an instance's HOME gets links to.
func homeLinks(home, dir string) []string {
	entries, _ := os.ReadDir(filepath.Join(home, dir)) // The directory is missing if the build left nothing there.
	var links []string
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if sharedHomeDirs[name] && entry.IsDir() {
			links = append(links, homeLinks(home, name)...)
		} else {
			links = append(links, name)
		}
	}
	return links
}
