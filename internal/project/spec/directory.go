package spec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/runtimes"
)

// The kinds that only a directory has.
const (
	configKind = "DeploymentConfig"
	uploadKind = "ArchiveUploadSpec"
)

// A Config is a DeploymentConfig, which gives a directory its identity.
type Config struct {
	metav1.TypeMeta `json:",inline"`

	Name string `json:"name"`
	UID  string `json:"uid"`
}

// NewConfig returns one that is fit to be written.
func NewConfig(name, uid string) Config {
	return Config{metav1.TypeMeta{APIVersion: v1.APIVersion, Kind: configKind}, name, uid}
}

// A Directory is Fission's spec directory: resources, and the files that their archives are made of.
type Directory struct {
	Set
	Path string
	// IgnoreFile is in the directory, unless it is absolute.
	IgnoreFile string
	Config     Config

	configAt string
	uploads  map[string]placedUpload
}

type placedUpload struct {
	*Upload
	document
}

// ErrNoConfig is the error for a directory that was never initialized.
var ErrNoConfig = errors.New("make one with 'stoke spec init', or name another with --specdir")

// Read reads the directory's files, and reports all that is wrong with each.
func (d *Directory) Read() error {
	d.directory, d.uploads = d, map[string]placedUpload{}
	if _, err := os.Stat(d.Path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no spec directory %s; %w", d.Path, ErrNoConfig)
	}
	ignore, err := ReadIgnore((&Upload{Root: d.Path}).resolve(cmp.Or(d.IgnoreFile, ".specignore")))
	if err != nil {
		return err
	}
	err = d.readTree(d.Path, []string{".yaml", ".yml"}, func(name string, isDir bool) bool {
		return ignore.Matches(name, isDir) || (len(d.Path) > 1 && ignore.Matches(path.Join(filepath.Base(d.Path), name), isDir))
	})
	if err == nil && d.configAt == "" {
		return fmt.Errorf("%s has no %s; %w", d.Path, configKind, ErrNoConfig)
	}
	return err
}

func (d *Directory) addConfig(doc document) error {
	keepValuesAsText(doc.node)
	var config Config
	warnings, err := doc.decode(&config)
	switch d.Warnings = append(d.Warnings, warnings...); {
	case err != nil:
		return err
	case config.UID == "":
		return fmt.Errorf("%s: the %s needs a uid, by which it knows what it has applied", doc.place("uid"), configKind)
	case d.configAt != "" && config.UID != d.Config.UID:
		return fmt.Errorf("%s: there is another %s at %s", doc.place(""), configKind, d.configAt)
	}
	d.Config, d.configAt = config, doc.place("")
	return nil
}

// Root is where uploads count from, unless they say.
func (d *Directory) Root() string { return filepath.Join(d.Path, "..") }

func (d *Directory) addUpload(doc document) error {
	upload := new(Upload)
	warnings, err := doc.decode(upload)
	other, seen := d.uploads[upload.Name]
	switch d.Warnings = append(d.Warnings, warnings...); {
	case err != nil:
		return err
	case upload.Name == "" || len(upload.Include) == 0:
		return fmt.Errorf("%s: an %s needs a name, and a list of what to include", doc.place(""), uploadKind)
	case seen:
		return fmt.Errorf("%s: archive %s is also defined at %s", doc.place(""), upload.Name, other.place(""))
	}
	upload.Root = cmp.Or(upload.Root, d.Root())
	d.uploads[upload.Name] = placedUpload{upload, doc}
	return nil
}

// A Use is an upload, and the packages' archives that stand for it.
type Use struct {
	*Upload
	Place string
	By    map[*v1.Archive]*v1.Package
}

// Uses returns the uploads that packages use, and warns of the rest.
func (d *Directory) Uses() (uses []Use, err error) {
	users := map[string]map[*v1.Archive]*v1.Package{}
	names := slices.Sorted(maps.Keys(d.uploads))
	for _, name := range names {
		users[name] = map[*v1.Archive]*v1.Package{}
	}
	for _, obj := range d.objects {
		pkg, ok := obj.(*v1.Package)
		if !ok {
			continue
		}
		for i, a := range []*v1.Archive{&pkg.Spec.Source, &pkg.Spec.Deployment} {
			if name, local := strings.CutPrefix(a.URL, UploadPrefix); local && users[name] != nil {
				users[name][a] = pkg
			} else if local {
				place := d.Place(pkg, []string{"spec.source.url", "spec.deployment.url"}[i])
				err = errors.Join(err, fmt.Errorf("%s: no %s is named %s%s", place, uploadKind, name, suggest(name, names)))
			}
		}
	}
	for _, name := range names {
		if upload := d.uploads[name]; len(users[name]) > 0 {
			uses = append(uses, Use{upload.Upload, upload.place("include"), users[name]})
		} else {
			d.warnf(upload.place(""), "no package uses archive %s", name)
		}
	}
	return uses, err
}

func suggest(word string, words []string) string {
	if meant := nearest(word, words); meant != "" {
		return "; did you mean " + meant + "?"
	}
	return ""
}

// referenceFields are where a kind is referred to.
var referenceFields = map[*kind.Kind]string{kind.Environment: "spec.environment", kind.Package: "spec.package.packageref", kind.Function: "spec.functionref"}

// CheckReferences looks for what resources refer to, in the directory and then elsewhere.
// A missing package or function is an error, and the rest draw warnings.
func (d *Directory) CheckReferences(elsewhere func(*kind.Kind, store.Key) bool) (err error) {
	used := map[identity]bool{}
	for _, obj := range d.Objects() {
		for _, ref := range kind.References(obj) {
			id := identity{ref.Kind, store.Beside(obj, ref.Name)}
			builtIn := ref.Kind == kind.Environment && runtimes.Named(ref.Name) != nil
			reported := used[id]
			if used[id] = true; d.entries[id].obj != nil || builtIn || ref.Kind == kind.FunctionVersion || reported || elsewhere(id.kind, id.key) {
				continue
			}
			place := d.Place(obj, cmp.Or(referenceFields[ref.Kind], "spec."+ref.Kind.Plural))
			problem := fmt.Sprintf("%s %s needs %s %s, which the directory does not define%s", kind.Of(obj).Noun, obj.GetName(), ref.Kind.Noun, ref.Name, suggest(ref.Name, d.namesOf(ref.Kind)))
			if ref.Kind == kind.Package || ref.Kind == kind.Function {
				err = errors.Join(err, errors.New(place+": "+problem))
			} else {
				d.warnf(place, "%s", problem)
			}
		}
	}
	for _, obj := range d.objects {
		if kind.Of(obj) == kind.Package && !used[identify(obj)] {
			d.warnf(d.Place(obj, ""), "no function uses package %s", obj.GetName())
		}
	}
	return err
}

func (d *Directory) namesOf(k *kind.Kind) (names []string) {
	for _, obj := range d.objects {
		if kind.Of(obj) == k {
			names = append(names, obj.GetName())
		}
	}
	return names
}
