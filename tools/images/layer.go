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

// epoch is the time of everything in an image.
var epoch = time.Unix(0, 0).UTC()

// A tree is a layer's entries by absolute path. Their parents are implied.
type tree map[string]entry

// An entry is a file, or with nil content a directory. Root owns it.
type entry struct {
	mode    int64
	content []byte
}

var tmpDir = entry{mode: 0o1777}

func (t tree) addFile(name, source string, mode int64) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return fmt.Errorf("cannot add %s to the image: %w", name, err)
	}
	t[name] = entry{mode, content}
	return nil
}

// addDir adds a directory's files. Of their modes it keeps only whether they
// can be run, since the rest depends on the umask.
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

// addZip adds the files in a zip archive, none of which can be run.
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

func (t tree) layer(mediaType types.MediaType) (v1.Layer, error) {
	all := maps.Clone(t)
	for name := range t {
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			if _, ok := all[dir]; !ok {
				all[dir] = entry{mode: 0o755}
			}
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		e := all[name]
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name[1:], Mode: e.mode, Size: int64(len(e.content)), ModTime: epoch}
		if e.content == nil {
			header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(mediaType), tarball.WithCompressedCaching)
}
