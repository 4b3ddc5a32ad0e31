package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A draft is a create whose objects go to a spec directory or to stdout, and which needs no server.
type draft struct {
	save, print bool
	dir         string
	// uploads say where each archive, known by its sum, came from.
	uploads map[string]*spec.Upload
}

func (d *draft) on() bool { return d.save || d.print }

// draftable gives a create command --spec and --dry.
func (a *app) draftable(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.draft.save, "spec", false, "write it to the spec directory, and not to the server")
	cmd.Flags().BoolVar(&a.draft.print, "dry", false, "print what --spec would write")
	cmd.Flags().StringVar(&a.draft.dir, "specdir", defaultSpecDir, "the spec directory")
	return cmd
}

// fromRoot returns a path as the spec directory's uploads write it.
func (d *draft) fromRoot(path string) string {
	root, rootErr := filepath.Abs((&spec.Directory{Path: d.dir}).Root())
	absolute, err := filepath.Abs(path)
	if relative, relErr := filepath.Rel(root, absolute); errors.Join(rootErr, err, relErr) == nil {
		path = relative
	}
	return filepath.ToSlash(path)
}

// record notes the files that some code was made of.
func (d *draft) record(c code, include, exclude []string) {
	if c.file == "" {
		return
	}
	upload := spec.NewUpload("", nil, exclude)
	for _, pattern := range include {
		if base := filepath.Base(pattern); base == "." || base == ".." {
			pattern = filepath.Join(pattern, "*")
		}
		upload.Include = append(upload.Include, d.fromRoot(pattern))
	}
	if d.uploads == nil {
		d.uploads = map[string]*spec.Upload{}
	}
	d.uploads[c.Checksum.Sum] = upload
}

func (a *app) draftDirectory() (*spec.Directory, error) {
	dir := &spec.Directory{Path: a.draft.dir, Set: spec.Set{Namespace: a.namespace}}
	if err := dir.Read(); !a.draft.print {
		return dir, err
	}
	return dir, nil
}

// drafted is get for a draft.
func drafted[T v1.Object](a *app, name string) (T, error) {
	k := kind.For[T]()
	dir, err := a.draftDirectory()
	obj, found := dir.Find(k, store.Key{Namespace: a.namespace, Name: name}).(T)
	if err == nil && !found {
		err = reworded{apierrors.NewNotFound(k.Resource(), name), fmt.Sprintf("%s does not define %s %s", dir.Path, k.Noun, name)}
	}
	return obj, err
}

// specFiles begin the names of the kinds' files, as Fission's do.
var specFiles = map[*kind.Kind]string{kind.Environment: "env", kind.TimeTrigger: "timetrigger", kind.WatchTrigger: "kubewatch", kind.Canary: "canaryconfig"}

// writeDraft writes new objects, each to a file but for a package, which shares its function's.
func (a *app) writeDraft(objects []v1.Object) error {
	dir, err := a.draftDirectory()
	if err = cmp.Or(err, check(objects...)); err != nil {
		return err
	}
	var paths []string
	var texts [][]byte
	var documents []any
	for i, obj := range objects {
		k := kind.Of(obj)
		path := filepath.Join(dir.Path, cmp.Or(specFiles[k], k.Noun)+"-"+obj.GetName()+".yaml")
		if other := dir.Find(k, store.KeyOf(obj)); other != nil && !a.draft.print {
			return fmt.Errorf("%s is already defined at %s", title(obj), dir.Place(other, ""))
		} else if _, err := os.Stat(path); err == nil && !a.draft.print {
			return fmt.Errorf("%s already exists", path)
		}
		if documents = append(documents, a.documentsOf(obj)...); k == kind.Package && i < len(objects)-1 {
			continue
		}
		text, err := marshalAll(documents)
		if err != nil {
			return err
		}
		paths, texts, documents = append(paths, path), append(texts, text), nil
	}

	if a.draft.print {
		_, err := a.out.Write(bytes.Join(texts, []byte("---\n")))
		return err
	}
	mode := os.FileMode(0o644)
	if kind.Of(objects[0]) == kind.Secret {
		mode = 0o600
		a.warnf("%s holds the secret's values; keep it out of version control", paths[0])
	}
	for i, path := range paths {
		if err := writeNew(path, texts[i], mode); err != nil {
			return err
		}
		a.notef("%s written", path)
	}
	return nil
}

// documentsOf returns obj as a spec directory has it, after the uploads that it uses.
func (a *app) documentsOf(obj v1.Object) (documents []any) {
	obj = spec.Written(obj)
	if !a.flags.Changed("namespace") {
		spec.Move(obj, "")
	}
	if pkg, ok := obj.(*v1.Package); ok {
		for i, archive := range []*v1.Archive{&pkg.Spec.Source, &pkg.Spec.Deployment} {
			if upload := a.draft.uploads[archive.Checksum.Sum]; upload != nil {
				own := spec.NewUpload(pkg.Name+[]string{"-source", "-deployment"}[i], upload.Include, upload.Exclude)
				*archive, documents = v1.Archive{Type: v1.ArchiveURL, URL: spec.UploadPrefix + own.Name}, append(documents, own)
			}
		}
	}
	return append(documents, obj)
}

func marshalAll(documents []any) ([]byte, error) {
	var texts [][]byte
	for _, document := range documents {
		text, err := yaml.Marshal(document)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return bytes.Join(texts, []byte("---\n")), nil
}
