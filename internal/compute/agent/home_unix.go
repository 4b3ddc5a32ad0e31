//go:build unix

package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file keeps what an install puts under HOME, such as a browser or a model, as part of the build's result.

// unwantedHomeFiles are patterns for the credentials and the package managers' own files in HOME. The function must not get those.
var unwantedHomeFiles = []string{
	".npmrc", ".netrc", ".pypirc", ".git*", ".ssh", ".aws", ".docker", ".yarn*", ".npm", ".node-gyp", ".pnpm*", ".pip", ".cargo", ".rustup",
	".kube", ".azure", ".pgpass", ".sentryclirc", ".config/gcloud", ".config/gh", ".config/configstore", ".cache/huggingface/*token*",
	".config/git", ".config/go", ".config/pip", ".config/pnpm", ".config/uv", ".config/yarn", ".config/pypoetry", ".config/pdm", ".config/*-nodejs",
	".cache/pip*", ".cache/pnpm", ".cache/yarn", ".cache/node", ".cache/node-gyp", ".cache/go-build", ".cache/pypoetry", ".cache/pdm", ".cache/uv",
	".local/share/pnpm", ".local/state/pnpm", ".local/share/uv", ".local/share/virtualenv*", ".local/state/pdm",
}

// withKeptHome runs a recipe with a HOME of its own, and then moves the files in that HOME into the result.
func (b *build) withKeptHome(recipe func() error) error {
	home := b.path("home")
	b.env["HOME"] = home
	// Tools would download to this directory, which is shared between builds, in place of ~/.cache.
	delete(b.env, "XDG_CACHE_HOME")
	if err := os.Mkdir(home, 0o755); err != nil {
		return err
	}
	if err := recipe(); err != nil || !b.Target.IsBuiltIn {
		return err
	}

	if err := removeMatches(home, unwantedHomeFiles...); err != nil {
		return err
	}
	kept := filepath.Join(b.topDir, codebase.HomeDir)
	if err := os.RemoveAll(kept); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(kept), 0o755); err != nil {
		return err
	}
	if err := relativizeLinks(home); err != nil {
		return err
	}
	return os.Rename(home, kept)
}

// removeMatches removes the files and directories in dir that match some patterns.
func removeMatches(dir string, patterns ...string) error {
	var errs []error
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // The patterns are well formed.
		for _, name := range names {
			errs = append(errs, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return errors.Join(errs...)
}

// relativizeLinks makes the absolute links within dir relative, so that they still work once dir has moved.
func relativizeLinks(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		target, _ := os.Readlink(path) // The target is empty for anything but a link.
		if err != nil || !filepath.IsAbs(target) || !codebase.Contains(dir, target) {
			return err
		}
		return errors.Join(os.Remove(path), os.Symlink(codebase.Relative(filepath.Dir(path), target), path))
	})
}
