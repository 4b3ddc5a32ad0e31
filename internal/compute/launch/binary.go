package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file has the rules for the runtime that runs a script or an executable once for each request.

func (p *project) fromBinaryEntryPoint() (*Choice, error) {
	if p.Entry == "" {
		return nil, nil
	}
	if !p.hasFile(p.Entry) {
		return nil, fmt.Errorf("the package has no file %s, which --entrypoint names", p.Entry)
	}
	return programChoice(p.Entry), nil
}

// fromBinaryFileNames prefers main or main.sh, then the only executable or .sh file, and then the only file.
func (p *project) fromBinaryFileNames() (*Choice, error) {
	files := slices.DeleteFunc(p.topFiles(), func(name string) bool { return name == "build.sh" })
	for _, name := range []string{"main", "main.sh"} {
		if slices.Contains(files, name) {
			return programChoice(name), nil
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(files), func(name string) bool { return !p.isExecutable(name) && !strings.HasSuffix(name, ".sh") })
	if len(candidates) == 0 && !slices.Contains(files, "index.html") {
		candidates = files
	}
	name, err := onlyCandidate(candidates)
	if name == "" {
		return nil, err
	}
	return programChoice(name), nil
}

func programChoice(name string) *Choice {
	choice := fileChoice(name)
	choice.Description += " once for each request"
	return choice
}

// topFiles returns the names of the files at the top of the project, apart from hidden files.
func (p *project) topFiles() []string {
	entries, _ := os.ReadDir(p.dir) // A directory that cannot be listed has no candidates.
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") && (entry.Type().IsRegular() || codebase.IsFile(p.dir, entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// isExecutable reports whether a file has an executable bit. A web page does not count, because some file systems set the bit on every file.
func (p *project) isExecutable(name string) bool {
	info, err := os.Stat(filepath.Join(p.dir, name))
	return err == nil && info.Mode()&0o111 != 0 && !codebase.IsPageFile(name)
}
