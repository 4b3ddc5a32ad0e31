package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// epoch is the timestamp of every image and of every file in an image. A fixed time makes builds reproducible.
var epoch = time.Unix(0, 0).UTC()

// A tree is the content of an image layer. It maps absolute paths to entries, and need not list their parent directories.
type tree map[string]entry

// An entry is a file in a layer, or a directory if its content is nil. Every entry is owned by root.
type entry struct {
	mode    int64
	content []byte
}

// tmpDir is the entry for /tmp: a directory in which every user can write.
var tmpDir = entry{mode: 0o1777}

// addFile adds the local file source to the tree, at the path name.
func (t tree) addFile(name, source string, mode int64) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return fmt.Errorf("cannot add %s to the image: %w", name, err)
	}
	t[name] = entry{mode, content}
	return nil
}

// addDir adds the files of the local directory source to the tree, under the path name. It preserves
// only whether each file is executable, because the other permission bits depend on the umask.
func (t tree) addDir(name, source string) error {
	return fs.WalkDir(os.DirFS(source), ".", func(file string, d fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("cannot add %s to the image: %w", source, err)
		}
		info, err := d.Info()
		if err != nil || info.IsDir() {
			return err
		}
		mode := int64(0o644)
		if info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		return t.addFile(path.Join(name, file), filepath.Join(source, file), mode)
	})
}

// addZip adds the files of the zip archive source to the tree, under the path name. None of the files is made executable.
func (t tree) addZip(name, source string) error {
	archive, err := zip.OpenReader(source)
	if err != nil {
		return fmt.Errorf("cannot add %s to the image: %w", source, err)
	}
	defer archive.Close()
	return fs.WalkDir(archive, ".", func(file string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		content, err := fs.ReadFile(archive, file)
		t[path.Join(name, file)] = entry{0o644, content}
		return err
	})
}

// withParents returns a copy of the tree that also has an entry for every parent directory.
func (t tree) withParents() tree {
	complete := maps.Clone(t)
	for name := range t {
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			if _, ok := complete[dir]; !ok {
				complete[dir] = entry{mode: 0o755}
			}
		}
	}
	return complete
}

// toLayer packs the tree into an image layer.
func (t tree) toLayer(mediaType types.MediaType) (v1.Layer, error) {
	entries := t.withParents()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		file := entries[name]
		header := &tar.Header{
			Typeflag: tar.TypeReg,
			Name:     name[1:],
			Mode:     file.mode,
			Size:     int64(len(file.content)),
			ModTime:  epoch,
		}
		if file.content == nil {
			header.Typeflag = tar.TypeDir
			header.Name += "/"
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(file.content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(mediaType), tarball.WithCompressedCaching)
}
