// Package archive packs code into zip files, and safely unpacks zip files and gzipped tar files.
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

	"github.com/klauspost/compress/flate"
)

// A File is a file or a symbolic link to add to an archive.
type File struct {
	// Name is the file's path in the archive, and Path is its path on disk.
	Name, Path string
	// Link is the target of the symbolic link to pack. It is empty for a regular file.
	Link string
}

// Collect lists the files at or below root, for [Pack]. The argument name is the path that root gets in the archive.
//
// A relative symbolic link that points inside root is kept as a link. Any other link is followed.
// If skip is not nil and returns true for a file or a directory, that path and everything below it is left out.
func Collect(root, name string, skip func(file File, isDir bool) bool) ([]File, error) {
	c := collector{skip: skip}
	err := c.walk(root, name, ".", nil)
	return c.files, err
}

type collector struct {
	skip  func(File, bool) bool
	files []File
}

// walk collects the files at or below the path onDisk, which is called name in the archive.
// The argument relative is the same path relative to the root, or to the last symbolic link that was followed.
// The argument parents lists the directories above onDisk, so that walk can detect a loop of links.
func (c *collector) walk(onDisk, name, relative string, parents []fs.FileInfo) error {
	if target, err := os.Readlink(onDisk); err == nil {
		if relative != "." && staysInside(relative, target) && !filepath.IsAbs(target) {
			c.files = append(c.files, File{Name: name, Path: onDisk, Link: cleanPath(target)})
			return nil
		}
		relative = "."
	}
	info, err := os.Stat(onDisk)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		c.files = append(c.files, File{Name: name, Path: onDisk})
		return nil
	case !info.IsDir():
		return nil // skip special files, such as sockets and devices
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
		if err := c.walk(child.Path, child.Name, path.Join(relative, entry.Name()), append(parents, info)); err != nil {
			return err
		}
	}
	return nil
}

// Pack writes files to w as a zip file. The output is reproducible: it depends only on the files' names, contents,
// link targets and executable bits. Deploying unchanged code therefore does not create a new version.
func Pack(w io.Writer, files []File) error { return pack(zip.NewWriter(w), files) }

// PackQuickly is like [Pack], but compresses less. It is for a build's result, which can have hundreds of megabytes of dependencies.
func PackQuickly(w io.Writer, files []File) error {
	compressor, err := flate.NewWriter(nil, flate.BestSpeed)
	if err != nil {
		return err
	}
	zipWriter := zip.NewWriter(w)
	zipWriter.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) {
		compressor.Reset(out)
		return compressor, nil
	})
	return pack(zipWriter, files)
}

func pack(zipWriter *zip.Writer, files []File) error {
	packed := map[string]string{} // maps each name in the archive to its path on disk
	byName := func(a, b File) int { return strings.Compare(a.Name, b.Name) }
	for _, file := range slices.SortedStableFunc(slices.Values(files), byName) {
		if other, taken := packed[file.Name]; taken {
			if other == file.Path {
				continue
			}
			return fmt.Errorf("%s and %s would both be %s in the archive", other, file.Path, file.Name)
		}
		packed[file.Name] = file.Path
		if err := packFile(zipWriter, file); err != nil {
			return err
		}
	}
	return zipWriter.Close()
}

func packFile(zipWriter *zip.Writer, file File) error {
	// A zip file stores the target of a symbolic link as the entry's content.
	var content io.Reader = strings.NewReader(file.Link)
	mode := fs.ModeSymlink | 0o777
	if file.Link == "" {
		in, err := os.Open(file.Path)
		if err != nil {
			return err
		}
		defer in.Close()
		info, err := in.Stat()
		if err != nil {
			return err
		}
		content = in
		mode = normalizeMode(info.Mode())
	}
	header := &zip.FileHeader{Name: file.Name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
	header.SetMode(mode)
	out, err := zipWriter.CreateHeader(header)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return err
}

// normalizeMode returns 0755 if mode has any executable bit, and otherwise 0644. All other bits are discarded.
func normalizeMode(mode fs.FileMode) fs.FileMode {
	if mode&0o111 != 0 {
		return 0o755
	}
	return 0o644
}
