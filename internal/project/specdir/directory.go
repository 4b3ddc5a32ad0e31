// Package specdir reads and writes spec directories. A spec directory is Fission's way to keep an application in files:
// YAML documents for its resources, and ArchiveUploadSpecs that name the source files of its packages.
package specdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/resource/manifest"
)

// DefaultIgnoreFile lists the files of a spec directory that are not read, in the syntax of .gitignore.
const DefaultIgnoreFile = ".specignore"

// ErrNoConfig is wrapped by the error for a directory that has not been initialized.
var ErrNoConfig = errors.New("make one with 'stoke spec init', or name another with --specdir")

// Options say where a spec directory is, and which namespace its resources get.
type Options struct {
	Path string
	// IgnoreFile is relative to Path, unless it is absolute. It defaults to DefaultIgnoreFile.
	IgnoreFile string
	// Namespace is given to the resources that name no namespace. With ForceNamespace it is given to every resource.
	Namespace      string
	ForceNamespace bool
}

// Root returns the parent of the spec directory. The paths in an ArchiveUploadSpec are relative to it by default.
func (o Options) Root() string { return filepath.Join(o.Path, "..") }

// A Config is the DeploymentConfig document, which gives a directory its identity.
type Config struct {
	metav1.TypeMeta `json:",inline"`

	Name string `json:"name"`
	UID  string `json:"uid"`
}

// A Directory is a spec directory that has been read.
type Directory struct {
	manifest.Set
	Config Config

	options Options
	// configPosition is where the Config is defined.
	configPosition string
	uploads        map[string]definedUpload
}

// Read reads a spec directory, and reports the errors of every file. Even with an error, it returns what it could read.
func Read(options Options) (*Directory, error) {
	d := &Directory{options: options, uploads: map[string]definedUpload{}}
	d.Set = manifest.Set{Namespace: options.Namespace, ForceNamespace: options.ForceNamespace, SpecDirectory: d}
	if _, err := os.Stat(options.Path); errors.Is(err, fs.ErrNotExist) {
		return d, fmt.Errorf("there is no spec directory %s; %w", options.Path, ErrNoConfig)
	}
	ignoreFile := cmp.Or(options.IgnoreFile, DefaultIgnoreFile)
	if !filepath.IsAbs(ignoreFile) {
		ignoreFile = filepath.Join(options.Path, ignoreFile)
	}
	ignore, err := pack.ReadIgnore(ignoreFile)
	if err != nil {
		return d, err
	}
	// A pattern may be relative to the spec directory or to its parent.
	isIgnored := func(name string, isDir bool) bool {
		fromParent := path.Join(filepath.Base(options.Path), name)
		return ignore.Matches(name, isDir) || (len(options.Path) > 1 && ignore.Matches(fromParent, isDir))
	}
	if err := d.ReadTree(options.Path, []string{".yaml", ".yml"}, isIgnored); err != nil {
		return d, err
	}
	if d.configPosition == "" {
		return d, fmt.Errorf("%s has no %s; %w", options.Path, manifest.ConfigKind, ErrNoConfig)
	}
	return d, nil
}

// AddConfig implements [manifest.SpecDirectory].
func (d *Directory) AddConfig(document manifest.Document) error {
	var config Config
	warnings, err := document.Decode(&config)
	d.Warnings = append(d.Warnings, warnings...)
	switch {
	case err != nil:
		return err
	case config.UID == "":
		return fmt.Errorf("%s: the %s needs a uid, which identifies the resources that it has applied", document.Position("uid"), manifest.ConfigKind)
	case d.configPosition != "" && config.UID != d.Config.UID:
		return fmt.Errorf("%s: there is another %s at %s", document.Position(""), manifest.ConfigKind, d.configPosition)
	}
	d.Config = config
	d.configPosition = document.Position("")
	return nil
}
