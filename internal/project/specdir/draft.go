package specdir

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
)

const documentSeparator = "---\n"

// A Draft turns new objects into the files of a spec directory. It needs no server.
type Draft struct {
	Options
	// KeepNamespace writes each object's namespace into its file. Otherwise the file fits any namespace.
	KeepNamespace bool

	// globsBySum records which files each archive was made from, by the archive's checksum.
	globsBySum map[string]pack.Globs
}

// RecordGlobs records that code was packed from the files that match the globs in include, so that the spec can pack those files again.
// The globs are relative to the working directory.
func (d *Draft) RecordGlobs(code pack.Code, include []string) { d.record(code, include, nil) }

// RecordSource records that code was packed from source, so that the spec can pack that source again.
func (d *Draft) RecordSource(code pack.Code, source pack.Source) {
	if source.Dir == "" {
		d.record(code, []string{source.File}, nil)
		return
	}
	d.record(code, []string{filepath.Join(source.Dir, "*")}, source.ExcludePatterns(d.relativeToRoot(source.Dir)))
}

func (d *Draft) record(code pack.Code, include, exclude []string) {
	if code.File == "" {
		return
	}
	globs := pack.Globs{Exclude: exclude}
	for _, pattern := range include {
		if pack.IsDotPath(pattern) {
			pattern = filepath.Join(pattern, "*")
		}
		globs.Include = append(globs.Include, d.relativeToRoot(pattern))
	}
	if d.globsBySum == nil {
		d.globsBySum = map[string]pack.Globs{}
	}
	d.globsBySum[code.Checksum.Sum] = globs
}

// relativeToRoot returns a path in the form that an ArchiveUploadSpec needs. If that is impossible, it keeps the path as given.
func (d *Draft) relativeToRoot(path string) string {
	root, rootErr := filepath.Abs(d.Root())
	absolute, pathErr := filepath.Abs(path)
	relative, relativeErr := filepath.Rel(root, absolute)
	if errors.Join(rootErr, pathErr, relativeErr) != nil {
		return filepath.ToSlash(path)
	}
	return filepath.ToSlash(relative)
}

// A draftFile is a file that Save would write.
type draftFile struct {
	path string
	text []byte
}

// Print returns the YAML that Save would write.
func (d *Draft) Print(objects []v1.Object) ([]byte, error) {
	files, err := d.render(objects)
	var texts [][]byte
	for _, file := range files {
		texts = append(texts, file.text)
	}
	return bytes.Join(texts, []byte(documentSeparator)), err
}

// Save adds new objects to the directory, and returns the paths of the files that it wrote.
// It writes nothing if the directory defines one of the objects already. A Secret's file is readable only by its owner.
func (d *Draft) Save(objects []v1.Object) ([]string, error) {
	if err := d.checkAreNew(objects); err != nil {
		return nil, err
	}
	files, err := d.render(objects)
	if err != nil {
		return nil, err
	}
	mode := os.FileMode(0o644)
	if kind.Of(objects[0]) == kind.Secret {
		mode = 0o600
	}
	var written []string
	for _, file := range files {
		if err := project.WriteNew(file.path, file.text, mode); err != nil {
			return written, err
		}
		written = append(written, file.path)
	}
	return written, nil
}

func (d *Draft) checkAreNew(objects []v1.Object) error {
	dir, err := Read(d.Options)
	if err != nil {
		return err
	}
	for _, obj := range objects {
		if other := dir.Find(kind.Of(obj), store.KeyOf(obj)); other != nil {
			return fmt.Errorf("%s is already defined at %s", kind.Title(obj), dir.Position(other, ""))
		}
		if _, err := os.Stat(d.pathOf(obj)); err == nil {
			return fmt.Errorf("%s already exists", d.pathOf(obj))
		}
	}
	return nil
}

func (d *Draft) pathOf(obj v1.Object) string {
	return filepath.Join(d.Path, kind.Of(obj).FilePrefix+"-"+obj.GetName()+".yaml")
}

// render gives each object a file of its own, except that a package goes in the file of the function that follows it.
func (d *Draft) render(objects []v1.Object) ([]draftFile, error) {
	var files []draftFile
	var texts [][]byte
	for i, obj := range objects {
		for _, document := range d.documentsOf(obj) {
			text, err := yaml.Marshal(document)
			if err != nil {
				return nil, err
			}
			texts = append(texts, text)
		}
		if kind.Of(obj) != kind.Package || i == len(objects)-1 {
			files = append(files, draftFile{d.pathOf(obj), bytes.Join(texts, []byte(documentSeparator))})
			texts = nil
		}
	}
	return files, nil
}

// documentsOf returns the documents for an object: an ArchiveUploadSpec for each of its archives, and then the object.
func (d *Draft) documentsOf(obj v1.Object) []any {
	obj = kind.UserFields(obj)
	if !d.KeepNamespace {
		kind.SetNamespace(obj, "")
	}
	pkg, isPackage := obj.(*v1.Package)
	if !isPackage {
		return []any{obj}
	}
	var documents []any
	for _, field := range archiveFields(pkg) {
		if globs, found := d.globsBySum[field.archive.Checksum.Sum]; found {
			document := upload{Name: pkg.Name + "-" + field.name, Globs: globs}
			document.Kind = manifest.UploadKind
			documents = append(documents, document)
			*field.archive = v1.Archive{Type: v1.ArchiveURL, URL: manifest.UploadPrefix + document.Name}
		}
	}
	return append(documents, pkg)
}
