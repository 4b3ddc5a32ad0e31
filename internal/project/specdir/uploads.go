package specdir

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/resource/manifest"
)

// An upload is an ArchiveUploadSpec document. It names the files that make up one archive.
type upload struct {
	metav1.TypeMeta `json:",inline"`
	pack.Globs      `json:",inline"`

	Name string `json:"name"`
}

type definedUpload struct {
	*upload
	document manifest.Document
}

// AddUpload implements [manifest.SpecDirectory].
func (d *Directory) AddUpload(document manifest.Document) error {
	added := new(upload)
	warnings, err := document.Decode(added)
	d.Warnings = append(d.Warnings, warnings...)
	if err != nil {
		return err
	}
	if added.Name == "" || len(added.Include) == 0 {
		return fmt.Errorf("%s: an %s needs a name, and a list of what to include", document.Position(""), manifest.UploadKind)
	}
	if other, found := d.uploads[added.Name]; found {
		return fmt.Errorf("%s: archive %s is also defined at %s", document.Position(""), added.Name, other.document.Position(""))
	}
	added.Root = cmp.Or(added.Root, d.options.Root())
	d.uploads[added.Name] = definedUpload{added, document}
	return nil
}

// Packed holds the archives of a directory's packages. It must be discarded.
type Packed struct {
	// Archives has each archive once. ByPackage lists the archives of each package.
	Archives  []pack.Code
	ByPackage map[v1.Object][]pack.Code
	// Roots are the directories that the archives' files come from.
	Roots []string
}

// Discard removes the archives' temporary files.
func (p Packed) Discard() {
	for _, code := range p.Archives {
		code.Discard()
	}
}

// An archiveField is one of a package's two archives: the source to build, or the code that is ready to run.
type archiveField struct {
	pkg     *v1.Package
	archive *v1.Archive
	// name is "source" or "deployment".
	name string
}

func archiveFields(pkg *v1.Package) []archiveField {
	return []archiveField{{pkg, &pkg.Spec.Source, "source"}, {pkg, &pkg.Spec.Deployment, "deployment"}}
}

// Pack creates the archive for each ArchiveUploadSpec that a package uses, and puts that archive in the package.
// It continues after an error.
func (d *Directory) Pack() (Packed, error) {
	users, err := d.findUploadUsers()
	errs := []error{err}
	packed := Packed{ByPackage: map[v1.Object][]pack.Code{}}
	for _, name := range slices.Sorted(maps.Keys(d.uploads)) {
		defined := d.uploads[name]
		if len(users[name]) == 0 {
			d.Warnf(defined.document.Position(""), "no package uses archive %s", name)
			continue
		}
		packed.Roots = append(packed.Roots, defined.Root)
		code, err := defined.Pack()
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: archive %s: %w", defined.document.Position("include"), name, err))
			continue
		}
		packed.Archives = append(packed.Archives, code)
		for _, field := range users[name] {
			*field.archive = code.Archive
			field.pkg.Default()
			packed.ByPackage[field.pkg] = append(packed.ByPackage[field.pkg], code)
		}
	}
	return packed, errors.Join(errs...)
}

// findUploadUsers returns the fields that name each upload. It reports each field that names an undefined upload.
func (d *Directory) findUploadUsers() (map[string][]archiveField, error) {
	users := map[string][]archiveField{}
	var errs []error
	for _, obj := range d.Objects() {
		pkg, isPackage := obj.(*v1.Package)
		if !isPackage {
			continue
		}
		for _, field := range archiveFields(pkg) {
			name, namesUpload := strings.CutPrefix(field.archive.URL, manifest.UploadPrefix)
			if !namesUpload {
				continue
			}
			users[name] = append(users[name], field)
			if _, found := d.uploads[name]; !found {
				position := d.Position(pkg, "spec."+field.name+".url")
				suggestion := manifest.DidYouMean(name, slices.Sorted(maps.Keys(d.uploads)))
				errs = append(errs, fmt.Errorf("%s: no %s is named %s%s", position, manifest.UploadKind, name, suggestion))
			}
		}
	}
	return users, errors.Join(errs...)
}
