package main

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const formats = "give a tar file, plain or gzipped, of a docker image, an OCI layout or a root file system"

func openArchive(file string, platform v1.Platform, tmp string) (v1.Image, error) {
	has := map[string]bool{}
	if err := walk(file, func(header *tar.Header, _ io.Reader) error {
		has[path.Clean(header.Name)] = true
		return nil
	}); err != nil {
		return nil, err
	}
	switch {
	// An archive in both formats may have more platforms in its OCI index.
	case has["oci-layout"]:
		return openLayout(file, platform, tmp)
	case has["manifest.json"]:
		return tarball.Image(func() (io.ReadCloser, error) { return openTar(file) }, nil)
	case has["usr"], has["bin"], has["etc"]:
		return openRoot(file, platform)
	}
	return nil, errors.New("it holds no image: " + formats)
}

// openRoot makes an image of a root file system, as 'docker import' does.
func openRoot(file string, platform v1.Platform) (v1.Image, error) {
	image, err := scratch(platform)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromFile(file, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func openLayout(file string, platform v1.Platform, tmp string) (v1.Image, error) {
	root, err := os.OpenRoot(tmp)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := walk(file, func(header *tar.Header, content io.Reader) error {
		if header.Typeflag != tar.TypeReg {
			return nil
		}
		if err := root.MkdirAll(filepath.Dir(header.Name), 0o700); err != nil {
			return err
		}
		f, err := root.Create(header.Name)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Close())
	}); err != nil {
		return nil, err
	}
	index, err := layout.ImageIndexFromPath(tmp)
	if err != nil {
		return nil, err
	}
	image, err := find(index, platform)
	if image == nil && err == nil {
		err = fmt.Errorf("it holds no image for %s: choose another, or set ARCH", platform)
	}
	return image, err
}

// find returns the first image for a platform, or nil.
func find(index v1.ImageIndex, platform v1.Platform) (v1.Image, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, child := range manifest.Manifests {
		switch {
		// An index may list platforms whose files were left out.
		case child.Platform != nil && !child.Platform.Satisfies(platform):
		case child.MediaType.IsIndex():
			nested, err := index.ImageIndex(child.Digest)
			if err != nil {
				return nil, err
			}
			if image, err := find(nested, platform); image != nil || err != nil {
				return image, err
			}
		case child.MediaType.IsImage():
			image, err := index.Image(child.Digest)
			if err != nil {
				return nil, err
			}
			if file, err := image.ConfigFile(); err != nil || isFor(file, platform) {
				return image, err
			}
		}
	}
	return nil, nil
}

func walk(file string, visit func(*tar.Header, io.Reader) error) error {
	f, err := openTar(file)
	if err != nil {
		return err
	}
	defer f.Close()
	r := tar.NewReader(f)
	for {
		header, err := r.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: %s", err, formats)
		}
		if err := visit(header, r); err != nil {
			return err
		}
	}
}

// openTar opens a file, and decompresses it if it is gzipped.
func openTar(file string) (io.ReadCloser, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(f)
	var r io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{r, f}, nil
}
