package main

import (
	"cmp"
	"encoding/pem"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	user        = "65532:65532"
	runtimeDir  = "/runtime"
	packagesDir = "/packages"
)

// An input is an image's name, and what on this machine goes into it.
type input struct {
	name          string
	files         []string
	dir, packages string
}

// A recipe is what an image adds to its base.
type recipe struct {
	// layers has those that change least first, so that registries and nodes keep them.
	layers     []tree
	entrypoint []string
	env        []string
	workingDir string
}

func recipeFor(in input) (*recipe, error) {
	switch in.name {
	case "stoke":
		return program(in, tree{"/etc/ssl/certs/ca-certificates.crt": {0o644, authorities()}, "/tmp": tmpDir})
	case "stoke-fetcher":
		return program(in)
	case "node-env":
		return environment(in, "node")
	case "python-env":
		return python(in)
	}
	return nil, fmt.Errorf("there is no image %q: choose stoke, stoke-fetcher, node-env or python-env", in.name)
}

func program(in input, below ...tree) (*recipe, error) {
	if len(in.files) != 1 {
		return nil, fmt.Errorf("%s takes one file, its program, and got %d", in.name, len(in.files))
	}
	top := tree{}
	if err := top.addFile("/"+in.name, in.files[0], 0o755); err != nil {
		return nil, err
	}
	return &recipe{layers: append(below, top), entrypoint: []string{"/" + in.name}}, nil
}

func environment(in input, interpreter string) (*recipe, error) {
	top := tree{"/tmp": tmpDir}
	for _, file := range in.files {
		if !filepath.IsLocal(file) {
			return nil, fmt.Errorf("%s is not in %s: name a runtime's files relative to -dir", file, in.dir)
		}
		if err := top.addFile(path.Join(runtimeDir, filepath.ToSlash(file)), filepath.Join(in.dir, file), 0o644); err != nil {
			return nil, err
		}
	}
	return &recipe{layers: []tree{top}, entrypoint: []string{interpreter, runtimeDir}, env: []string{"HOME=/tmp"}, workingDir: "/tmp"}, nil
}

func python(in input) (*recipe, error) {
	r, err := environment(in, "python3")
	if err != nil {
		return nil, err
	}
	r.env = append(r.env, "PYTHONDONTWRITEBYTECODE=1")
	if in.packages == "" {
		return r, nil
	}
	packages := tree{}
	r.layers, r.env = slices.Insert(r.layers, 0, packages), append(r.env, "PYTHONPATH="+packagesDir)
	return r, packages.addDir(packagesDir, in.packages)
}

// authorities returns Mozilla's root certificates, except those that are
// trusted only on a condition, which PEM cannot express.
func authorities() []byte {
	var all []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}

func (r *recipe) build(image v1.Image) (v1.Image, error) {
	// Registries refuse a manifest that mixes Docker's media types with OCI's.
	format, err := image.MediaType()
	if err != nil {
		return nil, err
	}
	layerType := types.DockerLayer
	if format == types.OCIManifestSchema1 {
		layerType = types.OCILayer
	}
	for _, files := range r.layers {
		layer, err := files.layer(layerType)
		if err != nil {
			return nil, err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return nil, err
		}
	}
	file, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	file = file.DeepCopy()
	// A history must account for every layer or none, and not every base has one.
	file.Created, file.History = v1.Time{Time: epoch}, nil
	config := &file.Config
	config.Entrypoint, config.Cmd, config.User = r.entrypoint, nil, user
	config.WorkingDir = cmp.Or(r.workingDir, config.WorkingDir)
	for _, variable := range r.env {
		config.Env = setEnv(config.Env, variable)
	}
	return mutate.ConfigFile(image, file)
}

// setEnv replaces a variable, or if it is a search path, puts the new value first.
func setEnv(env []string, variable string) []string {
	name, _, _ := strings.Cut(variable, "=")
	for i := range env {
		if old, found := strings.CutPrefix(env[i], name+"="); found {
			if strings.HasSuffix(name, "PATH") && old != "" {
				variable += ":" + old
			}
			env[i] = variable
			return env
		}
	}
	return append(env, variable)
}
