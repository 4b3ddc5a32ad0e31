// Command dist packs release archives and their checksums, and gives the same
// bytes for the same input. It is run by dist.mk.
//
//	dist -in DIR -out DIR [FILE...]
//
// Each directory in -in becomes an archive of its name, which unpacks to that
// directory with the files added, at their own relative paths.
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
	in := flags.String("in", ".", "the directory with a directory of programs for each archive")
	out := flags.String("out", ".", "the directory to write the archives and SHA256SUMS in")
	if err := flags.Parse(args); err != nil {
		return err
	}
	releases, err := os.ReadDir(*in)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, release := range releases {
		name := release.Name() + ".tar.gz"
		archive, err := pack(filepath.Join(*in, release.Name()), flags.Args())
		if err != nil {
			return fmt.Errorf("cannot pack %s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(*out, name), archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	if err := os.WriteFile(filepath.Join(*out, "SHA256SUMS"), sums, 0o644); err != nil {
		return err
	}
	_, err = stdout.Write(sums)
	return err
}

// An entry is a file on this machine, and its mode in an archive. Its own depends on the umask.
type entry struct {
	source string
	mode   int64
}

func pack(dir string, files []string) ([]byte, error) {
	programs, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := map[string]entry{}
	for _, program := range programs {
		entries[program.Name()] = entry{filepath.Join(dir, program.Name()), 0o755}
	}
	for _, file := range files {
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
		header := &tar.Header{Name: path.Join(filepath.Base(dir), name), Mode: entries[name].mode, Size: int64(len(content)), ModTime: time.Unix(0, 0)}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(content); err != nil {
			return nil, err
		}
	}
	err = errors.Join(w.Close(), zipped.Close())
	return archive.Bytes(), err
}
