//go:build unix

package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

func buildPython(b *build) error {
	wanted, err := b.requirements()
	if err != nil || len(wanted) == 0 {
		return err
	}
	b.fallBack("PIP_DISABLE_PIP_VERSION_CHECK", "1")
	b.fallBack("PIP_ROOT_USER_ACTION", "ignore")
	// Fission's runtime looks for libraries beside the code, and so does Stoke's.
	if err := b.run(append([]string{"python3", "-m", "pip", "install", "--no-input", "--no-compile", "--target", "."}, wanted...)...); err != nil {
		return err
	}
	// Code is read-only where it runs, so what is not compiled now would be at every cold
	// start. A file that does not compile may never be imported, and says so if it is.
	_ = b.execute("python3", io.Discard, []string{"python3", "-m", "compileall", "-qq", "-f", "--invalidation-mode", "unchecked-hash", "."})
	return nil
}

// requirements returns the arguments that tell pip what the source needs.
func (b *build) requirements() ([]string, error) {
	if b.has("requirements.txt") {
		return []string{"-r", "requirements.txt"}, nil
	}
	var file struct {
		Project struct{ Dependencies, Dynamic []string }
		Tool    struct {
			Poetry struct{ Dependencies map[string]any }
		}
	}
	if err := b.readTOML("pyproject.toml", &file); err != nil {
		return nil, err
	}
	pins, err := b.pins()
	if err != nil {
		return nil, err
	}
	wanted := file.Project.Dependencies
	if len(wanted) == 0 {
		if wanted, err = fromPoetry(file.Tool.Poetry.Dependencies); err != nil {
			return nil, err
		}
	}
	if len(file.Tool.Poetry.Dependencies) == 0 && slices.Contains(file.Project.Dynamic, "dependencies") {
		wanted = []string{"."} // only its own build backend knows
	}
	var args []string
	for _, list := range []struct {
		flag, name string
		lines      []string
	}{{"-c", "pins.txt", pins}, {"-r", "dependencies.txt", wanted}} {
		if len(wanted) > 0 && len(list.lines) > 0 {
			args = append(args, list.flag, b.path(list.name))
			err = errors.Join(err, os.WriteFile(b.path(list.name), []byte(strings.Join(list.lines, "\n")), 0o644))
		}
	}
	return args, err
}

// pins returns the versions in a lock file of uv, Poetry, PDM or pip, as constraints.
func (b *build) pins() (pins []string, err error) {
	type locked struct {
		Name, Version string
		Source        struct{ Editable, Virtual, Directory, Git string }
	}
	for _, name := range []string{"pylock.toml", "uv.lock", "poetry.lock", "pdm.lock"} {
		var lock struct{ Package, Packages []locked }
		if err := b.readTOML(name, &lock); err != nil {
			return nil, err
		}
		all := slices.Concat(lock.Package, lock.Packages)
		for _, p := range all {
			// One that is locked at a version for each platform is left to pip.
			forked := slices.ContainsFunc(all, func(other locked) bool { return other.Name == p.Name && other.Version != p.Version })
			if p.Version != "" && p.Source == (locked{}).Source && !forked {
				pins = append(pins, p.Name+"=="+p.Version)
			}
		}
		if len(all) > 0 {
			break
		}
	}
	return pins, nil
}

// readTOML reads a file of the source, if it is there.
func (b *build) readTOML(name string, into any) error {
	if _, err := toml.DecodeFile(filepath.Join(b.dir, name), into); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
