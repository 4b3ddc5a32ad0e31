// Package archive packs code into zip files, and unpacks those and gzipped tars.
package archive

import (
	"archive/zip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A File is something to pack.
type File struct {
	// Name is the file's path in the archive, and Path where it is on disk.
	Name, Path string
	// Link is the target, if the file is to be packed as a symbolic link.
	Link string
}

// Collect lists the files at or below root, naming them from name down. A link
// stays one if it leads to a path below root, and is followed if not. What skip
// reports true for is left out, with all below it.
func Collect(root, name string, skip func(f File, isDir bool) bool) ([]File, error) {
	c := collector{skip: skip}
	err := c.walk(root, name, ".", nil)
	return c.files, err
}

type collector struct {
	skip  func(File, bool) bool
	files []File
}

// walk takes a path that is called below, counting from root or the last link that was followed.
func (c *collector) walk(onDisk, name, below string, parents []fs.FileInfo) error {
	if target, err := os.Readlink(onDisk); err == nil {
		if below != "." && staysInside(below, target) && !filepath.IsAbs(target) {
			c.files = append(c.files, File{Name: name, Path: onDisk, Link: clean(target)})
			return nil
		}
		below = "."
	}
	info, err := os.Stat(onDisk)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		c.files = append(c.files, File{Name: name, Path: onDisk})
		return nil
	case !info.IsDir():
		return nil // a socket or a device is not code
	case slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		return fmt.Errorf("%s links to a directory that contains it", onDisk)
	}
	entries, err := os.ReadDir(onDisk)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child := File{Name: path.Join(name, entry.Name()), Path: filepath.Join(onDisk, entry.Name())}
		if c.skip != nil && c.skip(child, entry.IsDir()) {
			continue
		}
		if err := c.walk(child.Path, child.Name, path.Join(below, entry.Name()), append(parents, info)); err != nil {
			return err
		}
	}
	return nil
}

// Pack writes files as a zip. The bytes depend on the files' names, contents,
// targets and exec bits alone, so unchanged code makes no new version.
func Pack(w io.Writer, files []File) error {
	z := zip.NewWriter(w)
	packed := map[string]string{}
	byName := func(a, b File) int { return strings.Compare(a.Name, b.Name) }
	for _, f := range slices.SortedStableFunc(slices.Values(files), byName) {
		if other, taken := packed[f.Name]; taken {
			if other == f.Path {
				continue
			}
			return fmt.Errorf("%s and %s would both be %s in the archive", other, f.Path, f.Name)
		}
		packed[f.Name] = f.Path
		if err := packFile(z, f); err != nil {
			return err
		}
	}
	return z.Close()
}

func packFile(z *zip.Writer, f File) error {
	content, mode := io.Reader(strings.NewReader(f.Link)), fs.ModeSymlink|0o777
	if f.Link == "" {
		in, err := os.Open(f.Path)
		if err != nil {
			return err
		}
		defer in.Close()
		info, err := in.Stat()
		if err != nil {
			return err
		}
		content, mode = in, plainMode(info.Mode())
	}
	header := &zip.FileHeader{Name: f.Name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
	header.SetMode(mode)
	out, err := z.CreateHeader(header)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return err
}

// plainMode keeps the one thing about a mode that matters: whether it runs.
func plainMode(mode fs.FileMode) fs.FileMode {
	if mode&0o111 != 0 {
		return 0o755
	}
	return 0o644
}
