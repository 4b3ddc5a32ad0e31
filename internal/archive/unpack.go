package archive

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stokefn/stoke/internal/limit"
)

// IsZip reports whether r starts as a zip file does.
func IsZip(r io.ReaderAt) bool {
	var magic [4]byte
	_, err := r.ReadAt(magic[:], 0)
	return err == nil && (string(magic[:]) == "PK\x03\x04" || string(magic[:]) == "PK\x05\x06")
}

// TopNames lists the files at the top of a zip, or none if it is damaged.
func TopNames(r io.ReaderAt, size int64) []string {
	reader, err := zip.NewReader(r, size)
	if err != nil {
		return nil
	}
	var names []string
	for _, f := range reader.File {
		if name := strings.TrimPrefix(f.Name, "./"); name != "" && !strings.ContainsAny(name, `/\`) {
			names = append(names, name)
		}
	}
	return names
}

// A Zip is a zip file whose table of contents has been checked.
type Zip struct {
	*zip.Reader
	// Size is that of the files, unpacked.
	Size int64
}

// OpenZip reads a zip's table of contents, and refuses one that is over the
// limits or names anything but files and directories inside itself. The sizes
// there can be trusted: archive/zip fails a file that turns out longer.
func OpenZip(r io.ReaderAt, size int64, limits limit.Set) (*Zip, error) {
	reader, err := zip.NewReader(r, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("the archive is damaged: %w", err)
	}
	if err := limits.Files.Check(int64(len(reader.File))); err != nil {
		return nil, fmt.Errorf("the archive is %w", err)
	}
	z := &Zip{Reader: reader}
	for _, f := range reader.File {
		switch {
		case !filepath.IsLocal(localName(f)):
			return nil, fmt.Errorf("%q in the archive is a path outside it", f.Name)
		case f.Mode().Type()&^fs.ModeDir != 0:
			return nil, fmt.Errorf("%q in the archive is a link or a special file; pack what it points to instead", f.Name)
		}
		z.Size += int64(min(f.UncompressedSize64, uint64(limits.Unpacked.Max)+1))
		if err := limits.Unpacked.Check(z.Size); err != nil {
			return nil, fmt.Errorf("the archive is %w", err)
		}
	}
	return z, nil
}

// localName accepts the backslashes that some Windows tools write.
func localName(f *zip.File) string {
	return filepath.FromSlash(strings.ReplaceAll(f.Name, `\`, "/"))
}

// Unpack creates dir and writes the files into it, or leaves nothing behind.
func (z *Zip) Unpack(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	for _, f := range z.File {
		if err := unpackFile(f, dir); err != nil {
			return errors.Join(fmt.Errorf("unpack %q: %w", f.Name, err), os.RemoveAll(dir))
		}
	}
	return nil
}

func unpackFile(f *zip.File, dir string) error {
	path := filepath.Join(dir, localName(f))
	if f.Mode().IsDir() || strings.HasSuffix(f.Name, `\`) {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	in, err := f.Open()
	if err != nil {
		return err
	}
	defer in.Close()
	return WriteFile(path, in, plainMode(f.Mode()))
}

// WriteFile writes all that r yields to a file.
func WriteFile(path string, r io.Reader, mode fs.FileMode) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, r)
	return errors.Join(err, out.Close())
}
