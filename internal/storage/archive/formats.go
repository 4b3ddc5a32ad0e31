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

// An entry is a file, directory or link as it was read from an archive. Its name has not been cleaned or checked.
type entry struct {
	name string
	mode fs.FileMode
	size int64
	// link is the target of a symbolic link. If mode is a regular file, a non-empty link makes the entry a hard link to an earlier entry.
	link string
	open func() (io.ReadCloser, error)
}

// IsArchive reports whether the first bytes of r identify it as a zip file or a gzipped tar file.
func IsArchive(r io.ReaderAt) bool { return IsZip(r) || isTarball(r) }

// IsZip reports whether the first bytes of r identify it as a zip file.
func IsZip(r io.ReaderAt) bool {
	var magic [4]byte
	_, err := r.ReadAt(magic[:], 0)
	return err == nil && (string(magic[:]) == "PK\x03\x04" || string(magic[:]) == "PK\x05\x06")
}

func isTarball(r io.ReaderAt) bool {
	const magicOffset = 257
	var header [magicOffset + len("ustar")]byte
	decompressed, err := gzip.NewReader(io.NewSectionReader(r, 0, 1<<20))
	if err != nil {
		return false
	}
	_, err = io.ReadFull(decompressed, header[:])
	return err == nil && string(header[magicOffset:]) == "ustar"
}

// entriesOf returns an iterator over the entries of a zip or a gzipped tar. Each use of the iterator reads the archive from the start.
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

// readZip yields the entries of a zip file. The declared sizes are safe to check limits against,
// because archive/zip returns an error when a file's content is longer than its declared size.
func readZip(r *io.SectionReader, yield func(entry) bool) error {
	zipReader, err := zip.NewReader(r, r.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	for _, file := range zipReader.File {
		e := entry{name: file.Name, mode: file.Mode(), size: int64(min(file.UncompressedSize64, math.MaxInt64)), open: file.Open}
		if strings.HasSuffix(file.Name, `\`) {
			e.mode = fs.ModeDir
		} else if e.mode.Type() == fs.ModeSymlink {
			e.link, err = readLinkTarget(file)
			if err != nil {
				return err
			}
		}
		if !yield(e) {
			break
		}
	}
	return nil
}

func readLinkTarget(file *zip.File) (string, error) {
	content, err := file.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	target, err := io.ReadAll(io.LimitReader(content, maxPathLength+1))
	return string(target), err
}

func readTarball(r *io.SectionReader, yield func(entry) bool) error {
	decompressed, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	tarReader := tar.NewReader(decompressed)
	for {
		header, err := tarReader.Next()
		if errors.Is(err, io.EOF) {
			// Read past tar's padding to the end of the stream, because gzip verifies its checksum only there.
			_, err = io.Copy(io.Discard, io.LimitReader(decompressed, 1<<20))
			return err
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue // this header is metadata, not a file; `git archive` writes such a header
		}
		e := entry{name: header.Name, mode: header.FileInfo().Mode(), size: header.Size}
		e.open = func() (io.ReadCloser, error) { return io.NopCloser(tarReader), nil }
		if header.Typeflag == tar.TypeLink || header.Typeflag == tar.TypeSymlink {
			e.link = header.Linkname
		}
		if !yield(e) {
			return nil
		}
	}
}
