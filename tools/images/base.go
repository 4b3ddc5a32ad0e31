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

// openBase returns the base image that base names, and checks that the image is for the platform.
// The image may read files in tempDir, so that directory must exist for as long as the image is used.
func openBase(ctx context.Context, base string, platform v1.Platform, tempDir string) (v1.Image, error) {
	image, err := loadBase(ctx, base, platform, tempDir)
	if err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, fmt.Errorf("cannot read the base %s: %w", base, err)
	}
	if !isForPlatform(config, platform) {
		return nil, fmt.Errorf("the base %s is for %s/%s, not %s: choose another, or set ARCH", base, config.OS, config.Architecture, platform)
	}
	return image, nil
}

// loadBase returns the image for a base, which is "scratch", the path of an archive, or a reference to an image in a registry.
func loadBase(ctx context.Context, base string, platform v1.Platform, tempDir string) (v1.Image, error) {
	if base == "scratch" {
		return scratchImage(platform)
	}
	if !isPath(base) {
		return pull(ctx, base, platform)
	}
	image, err := openArchive(base, platform, tempDir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the base %s: %w", base, err)
	}
	return image, nil
}

// isPath reports whether base is an existing file, or looks like a file's path.
// Without the second test, a mistyped path would be requested from a registry.
func isPath(base string) bool {
	if info, err := os.Stat(base); err == nil && !info.IsDir() {
		return true
	}
	hasArchiveExtension := slices.Contains([]string{".tar", ".tgz", ".gz"}, filepath.Ext(base))
	return filepath.IsAbs(base) || strings.HasPrefix(base, ".") || hasArchiveExtension
}

func isForPlatform(config *v1.ConfigFile, platform v1.Platform) bool {
	return config.OS == platform.OS && config.Architecture == platform.Architecture
}

// scratchImage returns an image that has no layers.
func scratchImage(platform v1.Platform) (v1.Image, error) {
	return mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Env: []string{defaultPath}},
	})
}

func pull(ctx context.Context, base string, platform v1.Platform) (v1.Image, error) {
	ref, err := name.ParseReference(base)
	if err != nil {
		return nil, fmt.Errorf("%q is not a base: give scratch, an image's reference or an archive's path", base)
	}
	image, err := remote.Image(ref, append(registryOptions(ctx), remote.WithPlatform(platform))...)
	if err != nil {
		return nil, fmt.Errorf("cannot pull the base %s (%w): check its name and 'docker login', or give an archive's path", base, err)
	}
	return image, nil
}
