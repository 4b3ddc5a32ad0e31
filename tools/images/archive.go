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

// supportedFormatsHint ends the error message for a base archive that cannot be used.
const supportedFormatsHint = "give a tar file, plain or gzipped, of a docker image, an OCI layout or a root file system"

// openArchive returns the image in a tar file, which may hold an OCI layout, a docker image or a root file system.
// An OCI layout is extracted into tempDir.
func openArchive(file string, platform v1.Platform, tempDir string) (v1.Image, error) {
	hasEntry := map[string]bool{}
	err := walkTar(file, func(header *tar.Header, _ io.Reader) error {
		hasEntry[path.Clean(header.Name)] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	switch {
	// An archive can be in both the OCI and the docker format. OCI is preferred, because its index may list more platforms.
	case hasEntry["oci-layout"]:
		return openOCILayout(file, platform, tempDir)
	case hasEntry["manifest.json"]:
		return tarball.Image(func() (io.ReadCloser, error) { return openTar(file) }, nil)
	case hasEntry["usr"], hasEntry["bin"], hasEntry["etc"]:
		return openRootFS(file, platform)
	}
	return nil, errors.New("it holds no image: " + supportedFormatsHint)
}

// openRootFS returns an image whose only layer is a tar file of a root file system, as 'docker import' would create it.
func openRootFS(file string, platform v1.Platform) (v1.Image, error) {
	image, err := scratchImage(platform)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromFile(file, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// openOCILayout extracts a tar file of an OCI layout into tempDir, and returns the layout's image for a platform.
func openOCILayout(file string, platform v1.Platform, tempDir string) (v1.Image, error) {
	if err := extractTar(file, tempDir); err != nil {
		return nil, err
	}
	index, err := layout.ImageIndexFromPath(tempDir)
	if err != nil {
		return nil, err
	}
	image, err := findImage(index, platform)
	if err != nil {
		return nil, err
	}
	if image == nil {
		return nil, fmt.Errorf("it holds no image for %s: choose another, or set ARCH", platform)
	}
	return image, nil
}

// findImage returns the first image for a platform in an index or its nested indexes, or nil if there is none.
func findImage(index v1.ImageIndex, platform v1.Platform) (v1.Image, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, child := range manifest.Manifests {
		// Other platforms are skipped without being opened, because the archive may not include their files.
		if child.Platform != nil && !child.Platform.Satisfies(platform) {
			continue
		}
		switch {
		case child.MediaType.IsIndex():
			nested, err := index.ImageIndex(child.Digest)
			if err != nil {
				return nil, err
			}
			if image, err := findImage(nested, platform); image != nil || err != nil {
				return image, err
			}
		case child.MediaType.IsImage():
			image, err := index.Image(child.Digest)
			if err != nil {
				return nil, err
			}
			if config, err := image.ConfigFile(); err != nil || isForPlatform(config, platform) {
				return image, err
			}
		}
	}
	return nil, nil
}

// extractTar writes the regular files of a tar file into dir.
func extractTar(file, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return walkTar(file, func(header *tar.Header, content io.Reader) error {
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
	})
}

// walkTar calls visit with the header and the content of each entry in a tar file.
func walkTar(file string, visit func(*tar.Header, io.Reader) error) error {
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
		}
		if err != nil {
			return fmt.Errorf("%w: %s", err, supportedFormatsHint)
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
		r, err = gzip.NewReader(buffered)
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{r, f}, nil
}
