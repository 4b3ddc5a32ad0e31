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
	user       = "65532:65532"
	runtimeDir = "/runtime"
	agent      = "stoke-agent"

	// Node looks here from every directory, and import, unlike require, ignores NODE_PATH.
	nodeLibraries = "/node_modules"
	// A builder's pod has a volume at /packages.
	pythonLibraries = "/libraries"
	zonesDir        = "/usr/share/zoneinfo"
)

// An input is an image's name, and what on this machine goes into it.
type input struct {
	name                  string
	files                 []string
	dir, libraries, zones string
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
		return programs(in, []string{"stoke"}, essentials())
	case "stoke-fetcher":
		return programs(in, []string{"stoke-fetcher", agent})
	case "node-env":
		return interpreted(in, "node", nodeLibraries)
	case "python-env":
		return python(in)
	case "go-env":
		return goRuntime(in)
	case "binary-env":
		return agentRuntime(in, "binary", tree{"/tmp": tmpDir})
	case "go-builder":
		return goBuilder(in)
	}
	return nil, fmt.Errorf("there is no image %q: choose stoke, stoke-fetcher, node-env, python-env, go-env, binary-env or go-builder", in.name)
}

// essentials is what a Go program misses in an empty image.
func essentials() tree {
	return tree{"/etc/ssl/certs/ca-certificates.crt": {0o644, authorities()}, "/tmp": tmpDir}
}

// programs puts the files at the root under some names, and runs the first.
func programs(in input, names []string, below ...tree) (*recipe, error) {
	if len(in.files) != len(names) {
		return nil, fmt.Errorf("%s takes a file for each of its programs (%s), and got %d", in.name, strings.Join(names, ", "), len(in.files))
	}
	r := &recipe{layers: below, entrypoint: []string{"/" + names[0]}}
	for i, name := range names {
		own := tree{} // so that images with the same program share its layer
		if err := own.addFile("/"+name, in.files[i], 0o755); err != nil {
			return nil, err
		}
		r.layers = append(r.layers, own)
	}
	return r, nil
}

// atHome gives the user, whom no base knows, somewhere to write.
func (r *recipe) atHome() *recipe {
	r.env, r.workingDir = append(r.env, "HOME=/tmp"), "/tmp"
	return r
}

func interpreted(in input, interpreter, librariesDir string) (*recipe, error) {
	if len(in.files) == 0 {
		return nil, fmt.Errorf("%s takes the files of its runtime, and got none", in.name)
	}
	top := tree{"/tmp": tmpDir}
	for _, file := range in.files {
		if !filepath.IsLocal(file) {
			return nil, fmt.Errorf("%s is not in %s: name a runtime's files relative to -dir", file, in.dir)
		}
		if err := top.addFile(path.Join(runtimeDir, filepath.ToSlash(file)), filepath.Join(in.dir, file), 0o644); err != nil {
			return nil, err
		}
	}
	r := &recipe{layers: []tree{top}, entrypoint: []string{interpreter, runtimeDir}}
	if in.libraries != "" {
		libraries := tree{}
		if err := libraries.addDir(librariesDir, in.libraries); err != nil {
			return nil, err
		}
		r.layers = slices.Insert(r.layers, 0, libraries)
	}
	return r.atHome(), nil
}

func python(in input) (*recipe, error) {
	r, err := interpreted(in, "python3", pythonLibraries)
	if err != nil {
		return nil, err
	}
	r.env = append(r.env, "PYTHONDONTWRITEBYTECODE=1")
	if in.libraries != "" {
		r.env = append(r.env, "PYTHONPATH="+pythonLibraries)
	}
	return r, nil
}

func agentRuntime(in input, language string, below tree) (*recipe, error) {
	r, err := programs(in, []string{agent}, below)
	if err != nil {
		return nil, err
	}
	r.entrypoint = append(r.entrypoint, language)
	return r.atHome(), nil
}

func goRuntime(in input) (*recipe, error) {
	below := essentials()
	if in.zones != "" {
		if err := below.addZip(zonesDir, in.zones); err != nil {
			return nil, err
		}
	}
	return agentRuntime(in, "go", below)
}

// goBuilder has no agent, since a builder's pod brings it.
func goBuilder(in input) (*recipe, error) {
	if len(in.files) > 0 {
		return nil, fmt.Errorf("%s takes no files: its base has the toolchain", in.name)
	}
	r := &recipe{layers: []tree{{"/tmp": tmpDir}}, entrypoint: []string{"go"}, env: []string{"PATH=/usr/local/go/bin"}}
	return r.atHome(), nil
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
