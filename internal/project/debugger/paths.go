package debugger

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/project/pack"
)

// A pathMapping pairs the user's file or directory with an instance's copy of it.
type pathMapping struct {
	local, remote string
}

// newPathMapping returns the mapping from the user's source to the code of an instance.
// If the user has no such files, as when the source is a zip or a URL, the mapping changes no path.
func newPathMapping(source string, announced announcement) pathMapping {
	info, err := os.Stat(source)
	if err != nil || info.IsDir() != announced.IsDirectory {
		return pathMapping{local: announced.Code, remote: announced.Code}
	}
	// If all the code is inside one folder, that folder is the root of the instance's code.
	folder := filepath.Join(source, filepath.Base(announced.Code))
	if info, err := os.Stat(folder); err == nil && info.IsDir() {
		source = folder
	}
	return pathMapping{local: source, remote: announced.Code}
}

// toLocal returns the user's path for a path in the instance, and reports whether the path is part of the function's code.
func (m pathMapping) toLocal(path string) (string, bool) { return rebase(path, m.remote, m.local) }

// toRemote is the inverse of toLocal.
func (m pathMapping) toRemote(path string) (string, bool) { return rebase(path, m.local, m.remote) }

func rebase(path, from, to string) (string, bool) {
	relative, err := filepath.Rel(from, path)
	if err != nil || !filepath.IsLocal(relative) {
		return path, false
	}
	return filepath.Join(to, relative), true
}

// localFiles returns the paths of the user's files. It leaves out any directory that it cannot read.
func (m pathMapping) localFiles() []string {
	if info, err := os.Stat(m.local); err != nil || !info.IsDir() {
		return []string{m.local}
	}
	var files []string
	// Unlike filepath.WalkDir, this walk follows a root that is a symbolic link.
	_ = fs.WalkDir(os.DirFS(m.local), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, entry.IsDir() && pack.IsAlwaysLeftOut(name):
			return fs.SkipDir
		case !entry.IsDir():
			files = append(files, filepath.Join(m.local, name))
		}
		return nil
	})
	return files
}
