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

const longestName = 1024

// An Archive is a zip or a gzipped tar whose entries have been checked.
type Archive struct {
	// Size is that of the files, unpacked.
	Size int64

	entries iter.Seq2[entry, error]
	types   map[string]fs.FileMode // of every path, implied directories included
}

// Open reads an archive's entries, and refuses one that is over the limits, or has
// anything but files, directories and links that stay inside it.
func Open(r io.ReaderAt, size int64, limits limit.Set) (*Archive, error) {
	a := &Archive{entries: entriesOf(r, size), types: map[string]fs.FileMode{".": fs.ModeDir}}
	var count int64
	for e, err := range a.entries {
		if err != nil {
			return nil, fmt.Errorf("the archive is damaged: %w", err)
		}
		if err := a.admit(e); err != nil {
			return nil, fmt.Errorf("%.200q in the archive %w", e.name, err)
		}
		count++
		a.Size += min(e.size, limits.Unpacked.Max+1)
		for _, over := range []error{limits.Files.Check(max(count, int64(len(a.types)-1))), limits.Unpacked.Check(a.Size)} {
			if over != nil {
				return nil, fmt.Errorf("the archive is %w", over)
			}
		}
	}
	return a, nil
}

// clean accepts the backslashes that some Windows tools write.
func clean(name string) string { return path.Clean(strings.ReplaceAll(name, `\`, "/")) }

func isLocal(name string) bool {
	return filepath.IsLocal(filepath.FromSlash(name)) && !strings.Contains(name, "\x00")
}

// staysInside reports whether a link leads to a path in its archive. That holds through
// any chain of links, since a clean target climbs only at its start, and so only
// through the link's own parents, which are no links.
func staysInside(name, target string) bool {
	return target != "" && !path.IsAbs(clean(target)) && isLocal(path.Join(path.Dir(name), clean(target)))
}

// isLitter reports whether a path is what macOS adds to the archives that it makes.
func isLitter(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "__MACOSX" || part == ".DS_Store" || strings.HasPrefix(part, "._")
	})
}

func (a *Archive) admit(e entry) error {
	name, typ := clean(e.name), e.mode.Type()
	repeated, exists := a.types[clean(e.link)]
	switch {
	case len(name) > longestName || len(e.link) > longestName:
		return fmt.Errorf("has a path of over %d bytes", longestName)
	case !isLocal(name):
		return errors.New("is a path outside it")
	case isLitter(name):
		return nil
	case typ == fs.ModeSymlink && !staysInside(name, e.link):
		return fmt.Errorf("links to %q, which is outside it; pack what it points to instead", e.link)
	case typ != fs.ModeSymlink && typ != fs.ModeDir && !typ.IsRegular():
		return errors.New("is a special file")
	case typ.IsRegular() && e.link != "" && (!exists || !repeated.IsRegular()):
		return fmt.Errorf("is a hard link to %q, which is no earlier file in it", e.link)
	}
	for ; ; name, typ = path.Dir(name), fs.ModeDir {
		if known, seen := a.types[name]; !seen {
			a.types[name] = typ
		} else if known != typ || typ == fs.ModeSymlink {
			return fmt.Errorf("clashes with an earlier entry, which made %q something else", name)
		} else {
			return nil
		}
	}
}

// TopNames lists what is at the top of the archive, or of the one folder that encloses it all.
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
