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
	nonRootUser  = "65532:65532"
	runtimeDir   = "/runtime"
	agentProgram = "stoke-agent"
	zonesDir     = "/usr/share/zoneinfo"

	// nodeLibrariesDir is at the root, where Node.js finds it from any directory.
	// NODE_PATH would not work instead, because only require reads it, and import does not.
	nodeLibrariesDir = "/node_modules"
	// pythonLibrariesDir is not called /packages, because a builder pod mounts a volume at that path.
	pythonLibrariesDir = "/libraries"
)

// An input is the name of the image to build, and the local files that go into it.
type input struct {
	name  string
	files []string
	// sourceDir is the directory that the source files of an interpreted runtime are relative to.
	sourceDir string
	// librariesDir is an optional directory of Node.js or Python libraries.
	librariesDir string
	// zonesZip is the optional path of Go's time zone database, zoneinfo.zip.
	zonesZip string
}

// A recipe is the layers and settings that an image adds to its base image.
type recipe struct {
	// layers is ordered with the layers that change least often first, so that registries and nodes can reuse them.
	layers     []tree
	entrypoint []string
	env        []string
	workingDir string
}

func recipeFor(in input) (*recipe, error) {
	switch in.name {
	case "stoke":
		return programsRecipe(in, []string{"stoke"}, systemFiles())
	case "stoke-fetcher":
		return programsRecipe(in, []string{"stoke-fetcher", agentProgram})
	case "node-env":
		return interpreterRecipe(in, "node", nodeLibrariesDir)
	case "python-env":
		return pythonRecipe(in)
	case "go-env":
		return goRuntimeRecipe(in)
	case "binary-env":
		return agentRuntimeRecipe(in, "binary", tree{"/tmp": tmpDir})
	case "go-builder":
		return goBuilderRecipe(in)
	}
	return nil, fmt.Errorf("there is no image %q: choose stoke, stoke-fetcher, node-env, python-env, go-env, binary-env or go-builder", in.name)
}

// systemFiles returns the files that a Go program needs and an empty image lacks: CA certificates and /tmp.
func systemFiles() tree {
	return tree{"/etc/ssl/certs/ca-certificates.crt": {0o644, rootCertificates()}, "/tmp": tmpDir}
}

// programsRecipe returns a recipe that installs the input's files in the root directory, under the given
// names and on top of lowerLayers. The first program is the image's entrypoint.
func programsRecipe(in input, names []string, lowerLayers ...tree) (*recipe, error) {
	if len(in.files) != len(names) {
		return nil, fmt.Errorf("%s takes a file for each of its programs (%s), and got %d", in.name, strings.Join(names, ", "), len(in.files))
	}
	r := &recipe{layers: lowerLayers, entrypoint: []string{"/" + names[0]}}
	for i, name := range names {
		// Each program has a layer to itself, so that images with the same program share that layer.
		layer := tree{}
		if err := layer.addFile("/"+name, in.files[i], 0o755); err != nil {
			return nil, err
		}
		r.layers = append(r.layers, layer)
	}
	return r, nil
}

// useTmpAsHome makes /tmp the home directory and the working directory.
// The image's user has no account in any base image, and so has no other directory to write in.
func (r *recipe) useTmpAsHome() {
	r.env = append(r.env, "HOME=/tmp")
	r.workingDir = "/tmp"
}

// interpreterRecipe returns the recipe for a runtime whose source files are run by an interpreter in the base image.
// If the input has libraries, they are installed at librariesDir.
func interpreterRecipe(in input, interpreter, librariesDir string) (*recipe, error) {
	if len(in.files) < 2 {
		return nil, fmt.Errorf("%s takes the agent and then the files of its runtime, and got %d files", in.name, len(in.files))
	}
	// The runtime starts the agent for a command or a static site.
	agent := tree{}
	if err := agent.addFile("/"+agentProgram, in.files[0], 0o755); err != nil {
		return nil, err
	}
	sources := tree{"/tmp": tmpDir}
	for _, file := range in.files[1:] {
		if !filepath.IsLocal(file) {
			return nil, fmt.Errorf("%s is not in %s: name a runtime's files relative to -dir", file, in.sourceDir)
		}
		name := path.Join(runtimeDir, filepath.ToSlash(file))
		if err := sources.addFile(name, filepath.Join(in.sourceDir, file), 0o644); err != nil {
			return nil, err
		}
	}
	r := &recipe{layers: []tree{agent, sources}, entrypoint: []string{interpreter, runtimeDir}}
	if in.librariesDir != "" {
		libraries := tree{}
		if err := libraries.addDir(librariesDir, in.librariesDir); err != nil {
			return nil, err
		}
		r.layers = slices.Insert(r.layers, 0, libraries)
	}
	r.useTmpAsHome()
	return r, nil
}

func pythonRecipe(in input) (*recipe, error) {
	r, err := interpreterRecipe(in, "python3", pythonLibrariesDir)
	if err != nil {
		return nil, err
	}
	r.env = append(r.env, "PYTHONDONTWRITEBYTECODE=1")
	if in.librariesDir != "" {
		r.env = append(r.env, "PYTHONPATH="+pythonLibrariesDir)
	}
	return r, nil
}

// agentRuntimeRecipe returns the recipe for an image in which the agent acts as the runtime of a language.
func agentRuntimeRecipe(in input, language string, lowerLayer tree) (*recipe, error) {
	r, err := programsRecipe(in, []string{agentProgram}, lowerLayer)
	if err != nil {
		return nil, err
	}
	r.entrypoint = append(r.entrypoint, language)
	r.useTmpAsHome()
	return r, nil
}

func goRuntimeRecipe(in input) (*recipe, error) {
	lowerLayer := systemFiles()
	if in.zonesZip != "" {
		if err := lowerLayer.addZip(zonesDir, in.zonesZip); err != nil {
			return nil, err
		}
	}
	return agentRuntimeRecipe(in, "go", lowerLayer)
}

// goBuilderRecipe returns the recipe for the image that builds Go functions.
// The image does not contain the agent, because a builder pod's init container installs the agent.
func goBuilderRecipe(in input) (*recipe, error) {
	if len(in.files) > 0 {
		return nil, fmt.Errorf("%s takes no files: its base has the toolchain", in.name)
	}
	r := &recipe{
		layers:     []tree{{"/tmp": tmpDir}},
		entrypoint: []string{"go"},
		env:        []string{"PATH=/usr/local/go/bin"},
	}
	r.useTmpAsHome()
	return r, nil
}

// rootCertificates returns Mozilla's root certificates in PEM format. It omits the
// certificates that are trusted only under constraints, because PEM cannot express those constraints.
func rootCertificates() []byte {
	var encoded []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return encoded
}

// build returns the image that results from applying the recipe to a base image.
func (r *recipe) build(base v1.Image) (v1.Image, error) {
	image, err := r.appendLayers(base)
	if err != nil {
		return nil, err
	}
	return r.configure(image)
}

func (r *recipe) appendLayers(image v1.Image) (v1.Image, error) {
	// New layers use the base image's format, because registries refuse a manifest that mixes Docker and OCI media types.
	format, err := image.MediaType()
	if err != nil {
		return nil, err
	}
	layerType := types.DockerLayer
	if format == types.OCIManifestSchema1 {
		layerType = types.OCILayer
	}
	for _, files := range r.layers {
		layer, err := files.toLayer(layerType)
		if err != nil {
			return nil, err
		}
		image, err = mutate.AppendLayers(image, layer)
		if err != nil {
			return nil, err
		}
	}
	return image, nil
}

// configure returns the image with the recipe's entrypoint, working directory and variables, and with the non-root user.
func (r *recipe) configure(image v1.Image) (v1.Image, error) {
	file, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	file = file.DeepCopy()
	file.Created = v1.Time{Time: epoch}
	// The history is dropped, because it must describe either every layer or none, and some base images have no history.
	file.History = nil
	config := &file.Config
	config.Entrypoint = r.entrypoint
	config.Cmd = nil
	config.User = nonRootUser
	config.WorkingDir = cmp.Or(r.workingDir, config.WorkingDir)
	for _, variable := range r.env {
		config.Env = setEnv(config.Env, variable)
	}
	return mutate.ConfigFile(image, file)
}

// setEnv sets a NAME=VALUE variable in env. If the name ends in PATH, the new value
// is put in front of the existing value. Any other existing value is replaced.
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
