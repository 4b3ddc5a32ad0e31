package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// This file adds Python's bytecode to an image. A pod cannot write bytecode, so it compiles each module that has none whenever
// it imports the module. Python's official images have no bytecode, even for the standard library.

// neverImported matches the parts of the standard library that a function has no use for.
var neverImported = regexp.MustCompile(`/lib/python[\d.]+/(test|idlelib|lib2to3|tkinter|turtledemo)/`)

// addBytecode returns the image with one more layer, which has bytecode for each Python file that lacks it.
// python is an interpreter on this machine, and must have the same minor version as the image's interpreter.
func addBytecode(ctx context.Context, image v1.Image, python, tempDir string) (v1.Image, error) {
	output, err := exec.CommandContext(ctx, python, "-c", "import sys; print('%d.%d' % sys.version_info[:2], end='')").Output()
	if err != nil {
		return nil, fmt.Errorf("%w: install %s, name another with PYTHON, or set PYTHON to an empty value", err, python)
	}
	version := string(output)
	sources, err := readUncompiledSources(image, version)
	if err != nil {
		return nil, err
	}
	bytecode, err := compileSources(ctx, python, sources, filepath.Join(tempDir, "python"))
	if err != nil {
		return nil, err
	}
	return (&recipe{layers: []tree{bytecode}}).appendLayers(image)
}

// readUncompiledSources returns the image's Python files that have no bytecode for a version of Python, such as "3.13".
func readUncompiledSources(image v1.Image, version string) (tree, error) {
	files := mutate.Extract(image)
	defer files.Close()
	sources := tree{}
	var names []string
	for archive := tar.NewReader(files); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		name := path.Join("/", header.Name)
		names = append(names, name)
		if header.Typeflag == tar.TypeReg && path.Ext(name) == ".py" && !neverImported.MatchString(name) {
			content, err := io.ReadAll(archive)
			if err != nil {
				return nil, err
			}
			sources[name] = entry{0o644, content}
		}
	}

	if !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "/python"+version+"/os.py") }) {
		return nil, fmt.Errorf("the base image has no Python %s: set PYTHON to an interpreter of the image's version", version)
	}
	suffix := ".cpython-" + strings.ReplaceAll(version, ".", "") + ".pyc"
	for _, name := range names {
		if module, isBytecode := strings.CutSuffix(path.Base(name), suffix); isBytecode {
			delete(sources, path.Join(name, "../..", module+".py"))
		}
	}
	return sources, nil
}

// compileSources compiles Python files below a new directory, and returns the bytecode files.
func compileSources(ctx context.Context, python string, sources tree, dir string) (tree, error) {
	for name, source := range sources {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, source.content, 0o644)); err != nil {
			return nil, err
		}
	}
	// With a checked hash, the bytecode is reproducible, and is ignored if a derived image replaces its source.
	// The exit status is ignored, because libraries include files that are not meant to compile, such as templates.
	_ = exec.CommandContext(ctx, python, "-I", "-m", "compileall", "-qq", "--invalidation-mode=checked-hash", "-s", dir, "-p", "/", dir).Run()

	bytecode := tree{}
	if err := bytecode.addDir("/", dir); err != nil {
		return nil, err
	}
	maps.DeleteFunc(bytecode, func(name string, _ entry) bool { return path.Ext(name) != ".pyc" })
	if len(bytecode) == 0 {
		return nil, fmt.Errorf("%s compiled no file", python)
	}
	return bytecode, nil
}
