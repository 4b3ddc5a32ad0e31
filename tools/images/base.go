package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// openBase returns the image that base names. It may depend on files in tmp.
func openBase(ctx context.Context, base string, platform v1.Platform, tmp string) (image v1.Image, err error) {
	switch {
	case base == "scratch":
		return scratch(platform)
	case isPath(base):
		if image, err = openArchive(base, platform, tmp); err != nil {
			return nil, fmt.Errorf("cannot read the base %s: %w", base, err)
		}
	default:
		if image, err = pull(ctx, base, platform); err != nil {
			return nil, err
		}
	}
	file, err := image.ConfigFile()
	if err != nil {
		return nil, fmt.Errorf("cannot read the base %s: %w", base, err)
	}
	if !isFor(file, platform) {
		return nil, fmt.Errorf("the base %s is for %s/%s, not %s: choose another, or set ARCH", base, file.OS, file.Architecture, platform)
	}
	return image, nil
}

// isPath goes by looks too, or a mistyped path would be asked of a registry.
func isPath(base string) bool {
	if info, err := os.Stat(base); err == nil && !info.IsDir() {
		return true
	}
	return filepath.IsAbs(base) || strings.HasPrefix(base, ".") || slices.Contains([]string{".tar", ".tgz", ".gz"}, filepath.Ext(base))
}

func isFor(file *v1.ConfigFile, platform v1.Platform) bool {
	return file.OS == platform.OS && file.Architecture == platform.Architecture
}

func scratch(platform v1.Platform) (v1.Image, error) {
	return mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture,
		RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Env: []string{defaultPath}},
	})
}

func pull(ctx context.Context, base string, platform v1.Platform) (v1.Image, error) {
	ref, err := name.ParseReference(base)
	if err != nil {
		return nil, fmt.Errorf("%q is not a base: give scratch, an image's reference or an archive's path", base)
	}
	image, err := remote.Image(ref, append(signedIn(ctx), remote.WithPlatform(platform))...)
	if err != nil {
		return nil, fmt.Errorf("cannot pull the base %s (%w): check its name and 'docker login', or give an archive's path", base, err)
	}
	return image, nil
}
