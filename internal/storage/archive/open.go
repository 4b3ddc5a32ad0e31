package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/limit"
)

// maxPathLength limits the length of an entry's name and of a link's target, in bytes.
const maxPathLength = 1024

// An Archive is a zip or a gzipped tar whose entries have been checked.
type Archive struct {
	// Size is the total size of the files after unpacking, in bytes.
	Size int64

	entries iter.Seq2[entry, error]
	types   map[string]fs.FileMode // the file type of every path, including parent directories that have no entry
}

// Open reads and checks the entries of an archive. It returns an error if the archive exceeds the limits, if a path
// or a link leads outside the archive, or if an entry is not a regular file, a directory or a link.
func Open(r io.ReaderAt, size int64, limits limit.Set) (*Archive, error) {
	a := &Archive{entries: entriesOf(r, size), types: map[string]fs.FileMode{".": fs.ModeDir}}
	var count int64
	for e, err := range a.entries {
		if err != nil {
			return nil, fmt.Errorf("the archive is damaged: %w", err)
		}
		if err := a.addEntry(e); err != nil {
			return nil, fmt.Errorf("%.200q in the archive %w", e.name, err)
		}
		count++
		a.Size += min(e.size, limits.UnpackedSize.Max+1)
		// Parent directories count toward the limit on files even if they have no entry. The root directory does not count.
		paths := int64(len(a.types) - 1)
		if err := limits.ArchiveFiles.Check(max(count, paths)); err != nil {
			return nil, fmt.Errorf("the archive is %w", err)
		}
		if err := limits.UnpackedSize.Check(a.Size); err != nil {
			return nil, fmt.Errorf("the archive is %w", err)
		}
	}
	return a, nil
}

// cleanPath normalizes a path from an archive. It treats backslashes as separators, because some Windows tools write them.
func cleanPath(name string) string { return path.Clean(strings.ReplaceAll(name, `\`, "/")) }

// isLocal reports whether name is a valid relative path that stays inside the directory that it is relative to.
func isLocal(name string) bool {
	return filepath.IsLocal(filepath.FromSlash(name)) && !strings.Contains(name, "\x00")
}

// staysInside reports whether the symbolic link at name points to a path inside the archive.
//
// This lexical check is also safe for a chain of links. A cleaned target has ".." elements only at its start,
// so it moves up only through the link's parent directories, and those directories cannot be links.
func staysInside(name, target string) bool {
	return target != "" && !path.IsAbs(cleanPath(target)) && isLocal(path.Join(path.Dir(name), cleanPath(target)))
}

// isMacMetadata reports whether a path is one of the metadata files that macOS adds to the archives that it creates.
func isMacMetadata(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "__MACOSX" || part == ".DS_Store" || strings.HasPrefix(part, "._")
	})
}

// addEntry checks that an entry is safe to unpack, and records its path. It ignores macOS metadata files.
// The text of an error continues the phrase `"NAME" in the archive`.
func (a *Archive) addEntry(e entry) error {
	name := cleanPath(e.name)
	fileType := e.mode.Type()
	switch {
	case len(name) > maxPathLength || len(e.link) > maxPathLength:
		return fmt.Errorf("has a path of over %d bytes", maxPathLength)
	case !isLocal(name):
		return errors.New("is a path outside it")
	case isMacMetadata(name):
		return nil
	case fileType == fs.ModeSymlink && !staysInside(name, e.link):
		return fmt.Errorf("links to %q, which is outside it; pack what it points to instead", e.link)
	case fileType != fs.ModeSymlink && fileType != fs.ModeDir && !fileType.IsRegular():
		return errors.New("is a special file")
	case fileType.IsRegular() && e.link != "" && !a.hasRegularFile(cleanPath(e.link)):
		return fmt.Errorf("is a hard link to %q, but no earlier file in the archive has that name", e.link)
	}
	return a.addPath(name, fileType)
}

func (a *Archive) hasRegularFile(name string) bool {
	fileType, exists := a.types[name]
	return exists && fileType.IsRegular()
}

// addPath records the file type of a path, and records each of the path's parents as a directory.
// It returns an error if any of these paths already has a different type, or is already a symbolic link.
func (a *Archive) addPath(name string, fileType fs.FileMode) error {
	for {
		knownType, isKnown := a.types[name]
		if isKnown {
			if knownType != fileType || fileType == fs.ModeSymlink {
				return fmt.Errorf("clashes with an earlier entry, which made %q a different kind of file or a link", name)
			}
			return nil
		}
		a.types[name] = fileType
		name = path.Dir(name)
		fileType = fs.ModeDir
	}
}

// TopNames returns the sorted names at the top level of the archive.
// If the top level holds only a single directory, TopNames returns the names inside that directory.
func (a *Archive) TopNames() []string {
	names := a.list(".")
	if len(names) == 1 && a.types[names[0]].IsDir() {
		return a.list(names[0])
	}
	return names
}

func (a *Archive) list(dir string) (names []string) {
	for name := range a.types {
		if name != "." && path.Dir(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return names
}
