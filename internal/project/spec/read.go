package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Set is the resources read so far, each defaulted and valid.
type Set struct {
	// Namespace is given to resources that name none.
	Namespace string
	// ForceNamespace gives it to all of them.
	ForceNamespace bool
	Warnings       []string

	objects []v1.Object
	entries map[identity]entry
	// directory is set if the set is that of one.
	directory *Directory
}

type entry struct {
	document
	obj v1.Object
	// fixed is set if the resource names its own namespace.
	fixed bool
}

type identity struct {
	kind *kind.Kind
	key  store.Key
}

func identify(obj v1.Object) identity { return identity{kind.Of(obj), store.KeyOf(obj)} }

// Objects returns the resources, each after those that it may refer to.
func (s *Set) Objects() []v1.Object {
	return slices.SortedStableFunc(slices.Values(s.objects), kind.Compare)
}

// ReadPath reads a file, or the YAML and JSON files below a directory. It goes
// on after an error, so that one run reports them all.
func (s *Set) ReadPath(root string) error {
	if info, err := os.Stat(root); err != nil {
		return err
	} else if !info.IsDir() {
		return s.readFile(root)
	}
	return s.readTree(root, []string{".yaml", ".yml", ".json"}, func(string, bool) bool { return false })
}

func (s *Set) readTree(root string, extensions []string, ignored func(path string, isDir bool) bool) error {
	var errs []error
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" || ignored(path, entry.IsDir())):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(path))):
			errs = append(errs, s.readFile(filepath.Join(root, path)))
		}
		return nil
	})
	return errors.Join(append(errs, err)...)
}

func (s *Set) readFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return s.Read(path, f)
}

// Read reads a stream of documents. Errors give name and the line.
func (s *Set) Read(name string, r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	data = normalize(data)
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var errs []error
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return errors.Join(errs...)
		} else if err != nil {
			return errors.Join(append(errs, syntaxError(name, data))...)
		}
		if node := root.Content[0]; node.Tag != "!!null" {
			errs = append(errs, s.add(document{name, node}))
		}
	}
}

func (s *Set) add(d document) error {
	if d.node.Kind != yaml.MappingNode {
		return fmt.Errorf("%s: a resource must be a mapping, with a kind, metadata and a spec", d.place(""))
	}
	kindName := d.text("kind")
	k := kind.Named(kindName)
	switch _, items := d.child(d.node, "items"); {
	case s.directory != nil && strings.EqualFold(kindName, configKind):
		return s.directory.addConfig(d)
	case s.directory != nil && strings.EqualFold(kindName, uploadKind):
		return s.directory.addUpload(d)
	case kindName == "" && items == nil && s.directory != nil && !d.has("metadata", "spec", "include", "uid"):
		s.warnf(d.place(""), "this is not a resource, and is skipped")
		return nil
	case kindName == "" && items == nil:
		return fmt.Errorf("%s: the resource has no kind", d.place(""))
	case k == nil && items != nil: // a list, as `-o yaml` writes it
		var errs []error
		for _, item := range items.Content {
			errs = append(errs, s.add(document{d.name, item}))
		}
		return errors.Join(errs...)
	case k == nil || k == kind.FunctionVersion:
		return s.skip(d, kindName)
	}
	if group, _, _ := strings.Cut(d.text("apiVersion"), "/"); group != "" && !strings.HasPrefix(k.APIVersion+"/", strings.ToLower(group)+"/") {
		s.warnf(d.place("apiVersion"), "%s of %s is not a Stoke resource, and is skipped", kindName, d.text("apiVersion"))
		return nil
	}

	obj, fixed, err := s.decode(d, k)
	if err != nil {
		return err
	}
	if other, seen := s.entries[identify(obj)]; seen {
		return fmt.Errorf("%s: %s %s is also defined at %s", d.place(""), k.Noun, obj.GetName(), other.place(""))
	}
	if s.entries == nil {
		s.entries = map[identity]entry{}
	}
	s.entries[identify(obj)], s.objects = entry{d, obj, fixed}, append(s.objects, obj)
	return nil
}

func (s *Set) warnf(place, format string, args ...any) {
	s.Warnings = append(s.Warnings, place+": "+fmt.Sprintf(format, args...))
}

// skip passes over a document of a kind that Stoke does not apply, unless that is a slip for one that it does.
func (s *Set) skip(d document, kindName string) error {
	names := []string{configKind, uploadKind}
	for _, k := range kind.All {
		names = append(names, k.Name)
	}
	if meant := nearest(kindName, names); meant != "" && !strings.EqualFold(meant, kindName) {
		return fmt.Errorf("%s: there is no kind %s; did you mean %s?", d.place("kind"), kindName, meant)
	}
	s.warnf(d.place("kind"), "kind %s is not one that Stoke applies, and is skipped", kindName)
	return nil
}

func (s *Set) decode(d document, k *kind.Kind) (obj v1.Object, fixed bool, err error) {
	for _, field := range []string{"data", "stringData", "binaryData"} {
		if _, values := d.child(d.node, field); values != nil && k.IsCore() {
			keepValuesAsText(values)
		}
	}
	obj = k.New()
	warnings, err := d.decode(obj)
	if s.Warnings = append(s.Warnings, warnings...); err != nil {
		return nil, false, err
	}

	k.Stamp(obj)
	if s.ForceNamespace {
		Move(obj, "")
	}
	if fixed = obj.GetNamespace() != ""; !fixed {
		obj.SetNamespace(s.Namespace)
	}
	obj.Default()
	var errs []error
	for _, problem := range obj.Validate() {
		if url, _ := problem.BadValue.(string); !strings.HasPrefix(url, UploadPrefix) || !strings.HasSuffix(problem.Field, ".url") {
			errs = append(errs, fmt.Errorf("%s: %w", d.place(problem.Field), problem))
		} else if s.directory == nil {
			errs = append(errs, fmt.Errorf("%s: %s is for a spec directory; use 'stoke spec apply'", d.place(problem.Field), url))
		}
	}
	return obj, fixed, errors.Join(errs...)
}

// Place returns FILE:LINE for a field of one of the set's resources.
func (s *Set) Place(obj v1.Object, field string) string {
	return s.entries[identify(obj)].place(field)
}

// Find returns a resource of the set, or nil.
func (s *Set) Find(k *kind.Kind, key store.Key) v1.Object { return s.entries[identity{k, key}].obj }
