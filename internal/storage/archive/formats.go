package archive

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"iter"
	"math"
	"strings"
)

// An entry is a member of an archive, as the format gives it.
type entry struct {
	name string
	mode fs.FileMode
	size int64
	// link is a symbolic link's target, or for a regular file the earlier entry that it repeats.
	link string
	open func() (io.ReadCloser, error)
}

// Is reports whether r starts as a zip or a gzipped tar does.
func Is(r io.ReaderAt) bool { return IsZip(r) || isTarball(r) }

// IsZip reports whether r starts as a zip file does.
func IsZip(r io.ReaderAt) bool {
	var magic [4]byte
	_, err := r.ReadAt(magic[:], 0)
	return err == nil && (string(magic[:]) == "PK\x03\x04" || string(magic[:]) == "PK\x05\x06")
}

func isTarball(r io.ReaderAt) bool {
	const magicAt = 257
	var header [magicAt + len("ustar")]byte
	plain, err := gzip.NewReader(io.NewSectionReader(r, 0, 1<<20))
	if err == nil {
		_, err = io.ReadFull(plain, header[:])
	}
	return err == nil && string(header[magicAt:]) == "ustar"
}

func entriesOf(r io.ReaderAt, size int64) iter.Seq2[entry, error] {
	read := readTarball
	if IsZip(r) {
		read = readZip
	}
	return func(yield func(entry, error) bool) {
		if err := read(io.NewSectionReader(r, 0, size), func(e entry) bool { return yield(e, nil) }); err != nil {
			yield(entry{}, err)
		}
	}
}

// readZip gives sizes that can be trusted: archive/zip fails a file that turns out longer.
func readZip(r *io.SectionReader, yield func(entry) bool) error {
	z, err := zip.NewReader(r, r.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	for _, f := range z.File {
		e := entry{name: f.Name, mode: f.Mode(), size: int64(min(f.UncompressedSize64, math.MaxInt64)), open: f.Open}
		if strings.HasSuffix(f.Name, `\`) {
			e.mode = fs.ModeDir
		} else if e.mode.Type() == fs.ModeSymlink {
			if e.link, err = readTarget(f); err != nil {
				return err
			}
		}
		if !yield(e) {
			break
		}
	}
	return nil
}

func readTarget(f *zip.File) (string, error) {
	content, err := f.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	target, err := io.ReadAll(io.LimitReader(content, longestName+1))
	return string(target), err
}

func readTarball(r *io.SectionReader, yield func(entry) bool) error {
	plain, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	t := tar.NewReader(plain)
	for {
		header, err := t.Next()
		if errors.Is(err, io.EOF) {
			// gzip checks its sum at the end, which is past tar's padding.
			_, err = io.Copy(io.Discard, io.LimitReader(plain, 1<<20))
			return err
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		e := entry{name: header.Name, mode: header.FileInfo().Mode(), size: header.Size}
		e.open = func() (io.ReadCloser, error) { return io.NopCloser(t), nil }
		if header.Typeflag == tar.TypeLink || header.Typeflag == tar.TypeSymlink {
			e.link = header.Linkname
		}
		if header.Typeflag != tar.TypeXGlobalHeader && !yield(e) { // git archive writes one
			return nil
		}
	}
}
