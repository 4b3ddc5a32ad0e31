package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// These kinds of document appear only in a spec directory. They are not resources.
const (
	ConfigKind = "DeploymentConfig"
	UploadKind = "ArchiveUploadSpec"
)

// UploadPrefix begins the URL with which a package in a spec directory names an ArchiveUploadSpec.
const UploadPrefix = "archive://"

// A Set collects the resources from some files. Each resource in it is valid, and has its defaults filled in.
type Set struct {
	// Namespace is given to the resources that name no namespace. With ForceNamespace it is given to every resource.
	Namespace      string
	ForceNamespace bool
	// SpecDirectory is set if the files are those of a spec directory.
	SpecDirectory SpecDirectory
	Warnings      []string

	objects []v1.Object
	entries map[identity]entry
}

// A SpecDirectory takes the documents that only a spec directory may have.
type SpecDirectory interface {
	AddConfig(Document) error
	AddUpload(Document) error
}

type entry struct {
	obj      v1.Object
	document Document
	// namesNamespace is set if the resource's namespace comes from its document.
	namesNamespace bool
}

type identity struct {
	kind *kind.Kind
	key  store.Key
}

func identify(obj v1.Object) identity { return identity{kind.Of(obj), store.KeyOf(obj)} }

// Objects returns the resources in the order in which to create them.
func (s *Set) Objects() []v1.Object {
	return slices.SortedStableFunc(slices.Values(s.objects), kind.Compare)
}

// Find returns a resource of the set, or nil.
func (s *Set) Find(k *kind.Kind, key store.Key) v1.Object { return s.entries[identity{k, key}].obj }

// Defines reports whether the set has a resource with the kind, the namespace and the name of obj.
func (s *Set) Defines(obj v1.Object) bool { return s.entries[identify(obj)].obj != nil }

// NamesNamespace reports whether a resource of the set has its namespace from its own document.
func (s *Set) NamesNamespace(obj v1.Object) bool { return s.entries[identify(obj)].namesNamespace }

// Position returns FILE:LINE for a field of a resource of the set.
func (s *Set) Position(obj v1.Object, field string) string {
	return s.entries[identify(obj)].document.Position(field)
}

// Warnf adds a warning about a position.
func (s *Set) Warnf(position, format string, args ...any) {
	s.Warnings = append(s.Warnings, position+": "+fmt.Sprintf(format, args...))
}

func (s *Set) add(d Document) error {
	if d.root.Kind != yaml.MappingNode {
		return fmt.Errorf("%s: a resource must be a mapping, with a kind, metadata and a spec", d.Position(""))
	}
	kindName := d.text("kind")
	k := kind.Named(kindName)
	items := d.value("items")
	inDirectory := s.SpecDirectory != nil
	switch {
	case inDirectory && strings.EqualFold(kindName, ConfigKind):
		keepValuesAsText(d.root)
		return s.SpecDirectory.AddConfig(d)
	case inDirectory && strings.EqualFold(kindName, UploadKind):
		return s.SpecDirectory.AddUpload(d)
	case k == nil && items != nil:
		return s.addList(d.file, items)
	case kindName == "" && inDirectory && !d.hasAny("metadata", "spec", "include", "uid"):
		s.Warnf(d.Position(""), "this is not a resource, and is skipped")
		return nil
	case kindName == "":
		return fmt.Errorf("%s: the resource has no kind", d.Position(""))
	case k == nil || k.ServerMade:
		return s.skipKind(d, kindName)
	case !hasGroupOf(k, d.text("apiVersion")):
		s.Warnf(d.Position("apiVersion"), "%s of %s is not a Stoke resource, and is skipped", kindName, d.text("apiVersion"))
		return nil
	}
	return s.addResource(d, k)
}

// addList adds the items of a list, such as `-o yaml` writes.
func (s *Set) addList(file string, items *yaml.Node) error {
	var errs []error
	for _, item := range items.Content {
		errs = append(errs, s.add(Document{file, item}))
	}
	return errors.Join(errs...)
}

// hasGroupOf reports whether an apiVersion is empty, or is in the API group of a kind.
func hasGroupOf(k *kind.Kind, apiVersion string) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	ownGroup, _, _ := strings.Cut(k.APIVersion, "/")
	return group == "" || strings.EqualFold(group, ownGroup)
}

// skipKind warns about a kind that Stoke does not apply. If the kind looks like a typo for a known kind, it returns an error.
func (s *Set) skipKind(d Document, kindName string) error {
	known := []string{ConfigKind, UploadKind}
	for _, k := range kind.All {
		known = append(known, k.Name)
	}
	if meant := closestMatch(kindName, known); meant != "" && !strings.EqualFold(meant, kindName) {
		return fmt.Errorf("%s: there is no kind %s; did you mean %s?", d.Position("kind"), kindName, meant)
	}
	s.Warnf(d.Position("kind"), "kind %s is not one that Stoke applies, and is skipped", kindName)
	return nil
}

func (s *Set) addResource(d Document, k *kind.Kind) error {
	for _, field := range []string{"data", "stringData", "binaryData"} {
		if values := d.value(field); values != nil && k.IsCore() {
			keepValuesAsText(values)
		}
	}
	obj := k.New()
	warnings, err := d.Decode(obj)
	if err != nil {
		return err
	}
	s.Warnings = append(s.Warnings, warnings...)

	k.SetTypeMeta(obj)
	if s.ForceNamespace {
		kind.SetNamespace(obj, "")
	}
	namesNamespace := obj.GetNamespace() != ""
	if !namesNamespace {
		obj.SetNamespace(s.Namespace)
	}
	obj.Default()
	if err := s.validate(d, obj); err != nil {
		return err
	}

	if s.Defines(obj) {
		return fmt.Errorf("%s: %s is also defined at %s", d.Position(""), kind.Title(obj), s.Position(obj, ""))
	}
	if s.entries == nil {
		s.entries = map[identity]entry{}
	}
	s.entries[identify(obj)] = entry{obj, d, namesNamespace}
	s.objects = append(s.objects, obj)
	return nil
}

// validate returns every problem of a resource, with its position. In a spec directory it allows URLs that begin with [UploadPrefix].
func (s *Set) validate(d Document, obj v1.Object) error {
	var errs []error
	for _, problem := range obj.Validate() {
		value, _ := problem.BadValue.(string)
		namesUpload := strings.HasPrefix(value, UploadPrefix) && strings.HasSuffix(problem.Field, ".url")
		switch {
		case !namesUpload:
			errs = append(errs, fmt.Errorf("%s: %w", d.Position(problem.Field), problem))
		case s.SpecDirectory == nil:
			errs = append(errs, fmt.Errorf("%s: %s is for a spec directory; use 'stoke spec apply'", d.Position(problem.Field), value))
		}
	}
	return errors.Join(errs...)
}
