// Command dist packs the release archives, and writes their checksums. Its output
// is reproducible: the same input always gives the same bytes. dist.mk runs it.
//
//	dist -in DIR -out DIR [FILE...]
//
// Each subdirectory NAME of -in becomes the archive NAME.tar.gz. The archive unpacks to a directory
// NAME that holds the subdirectory's programs, and each FILE at the relative path that was given.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("dist", flag.ContinueOnError)
	inDir := flags.String("in", ".", "a directory that has one subdirectory of programs for each archive")
	outDir := flags.String("out", ".", "the directory to write the archives and SHA256SUMS in")
	if err := flags.Parse(args); err != nil {
		return err
	}
	releases, err := os.ReadDir(*inDir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(*outDir, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, release := range releases {
		name := release.Name() + ".tar.gz"
		archive, err := pack(filepath.Join(*inDir, release.Name()), flags.Args())
		if err != nil {
			return fmt.Errorf("cannot pack %s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(*outDir, name), archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	if err := os.WriteFile(filepath.Join(*outDir, "SHA256SUMS"), sums, 0o644); err != nil {
		return err
	}
	_, err = stdout.Write(sums)
	return err
}

// An entry is a local file to be packed, and the mode that it gets in the archive.
// The local file's own mode is not used, because that depends on the umask.
type entry struct {
	source string
	mode   int64
}

// pack returns a gzipped tar archive of the programs in dir and of the extra files.
func pack(dir string, extraFiles []string) ([]byte, error) {
	programs, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := map[string]entry{}
	for _, program := range programs {
		entries[program.Name()] = entry{filepath.Join(dir, program.Name()), 0o755}
	}
	for _, file := range extraFiles {
		entries[filepath.ToSlash(file)] = entry{file, 0o644}
	}

	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		content, err := os.ReadFile(entries[name].source)
		if err != nil {
			return nil, err
		}
		header := &tar.Header{
			Name:    path.Join(filepath.Base(dir), name),
			Mode:    entries[name].mode,
			Size:    int64(len(content)),
			ModTime: time.Unix(0, 0),
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	err = zipped.Close()
	return archive.Bytes(), err
}
