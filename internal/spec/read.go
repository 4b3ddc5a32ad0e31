package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/kind"
	"github.com/stokefn/stoke/internal/store"
)

// A Set is the resources read so far, each defaulted and valid.
type Set struct {
	// Namespace is given to resources that name none.
	Namespace string
	Warnings  []string

	objects []v1.Object
	places  map[identity]string
}

type identity struct {
	kind *kind.Kind
	key  store.Key
}

// Objects returns the resources, each after those that it may refer to.
func (s *Set) Objects() []v1.Object {
	return slices.SortedStableFunc(slices.Values(s.objects), func(a, b v1.Object) int {
		return slices.Index(kind.All, kind.Of(a)) - slices.Index(kind.All, kind.Of(b))
	})
}

// ReadPath reads a file, or the YAML and JSON files below a directory. It goes
// on after an error, so that one run reports them all.
func (s *Set) ReadPath(root string) error {
	if info, err := os.Stat(root); err != nil {
		return err
	} else if !info.IsDir() {
		return s.readFile(root)
	}
	var errs []error
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules"):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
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

// yamlError words an error in a well-formed document, such as a repeated key.
func yamlError(name string, err error) error {
	message := strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:"))
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		return fmt.Errorf("%s:%s", name, rest)
	}
	return fmt.Errorf("%s: %s", name, message)
}

func (s *Set) add(d document) error {
	if d.node.Kind != yaml.MappingNode {
		return fmt.Errorf("%s: a resource must be a mapping, with a kind, metadata and a spec", d.place(""))
	}
	kindName := d.text("kind")
	k := kind.Named(kindName)
	switch _, items := d.child(d.node, "items"); {
	case kindName == "" && items == nil:
		return fmt.Errorf("%s: the resource has no kind", d.place(""))
	case k == nil && items != nil: // a list, as `-o yaml` writes it
		var errs []error
		for _, item := range items.Content {
			errs = append(errs, s.add(document{d.name, item}))
		}
		return errors.Join(errs...)
	case k == nil || k == kind.FunctionVersion:
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s: kind %s is not one that Stoke applies, and is skipped", d.place("kind"), kindName))
		return nil
	}
	if group, _, _ := strings.Cut(d.text("apiVersion"), "/"); group != "" && !strings.HasPrefix(k.APIVersion+"/", strings.ToLower(group)+"/") {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s: %s of %s is not a Stoke resource, and is skipped", d.place("apiVersion"), kindName, d.text("apiVersion")))
		return nil
	}

	obj, err := s.decode(d, k)
	if err != nil {
		return err
	}
	id := identity{k, store.KeyOf(obj)}
	if other, seen := s.places[id]; seen {
		return fmt.Errorf("%s: %s %s is also defined at %s", d.place(""), k.Noun, obj.GetName(), other)
	}
	if s.places == nil {
		s.places = map[identity]string{}
	}
	s.places[id], s.objects = d.place(""), append(s.objects, obj)
	return nil
}

func (s *Set) decode(d document, k *kind.Kind) (v1.Object, error) {
	keepAsText(d.node)
	for _, field := range []string{"data", "stringData", "binaryData"} {
		if _, values := d.child(d.node, field); values != nil && k.IsCore() {
			keepValuesAsText(values)
		}
	}
	var tree any
	if err := d.node.Decode(&tree); err != nil {
		return nil, yamlError(d.name, err)
	}
	data, err := json.Marshal(tree)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.place(""), err)
	}
	obj := k.New()
	unknown, err := Decode(data, obj)
	if wrong, ok := errors.AsType[*FieldError](err); ok {
		return nil, fmt.Errorf("%s: %w", d.place(wrong.Field), err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", d.place(""), err)
	}
	for _, path := range unknown {
		s.Warnings = append(s.Warnings, d.place(path)+": "+UnknownField(path))
	}

	k.Stamp(obj)
	if obj.GetNamespace() == "" {
		obj.SetNamespace(s.Namespace)
	}
	obj.Default()
	var errs []error
	for _, problem := range obj.Validate() {
		errs = append(errs, fmt.Errorf("%s: %w", d.place(problem.Field), problem))
	}
	return obj, errors.Join(errs...)
}

// A document is one resource in a file.
type document struct {
	name string
	node *yaml.Node
}

// child returns a mapping's key, in any letter case, and its value.
func (document) child(mapping *yaml.Node, key string) (name, value *yaml.Node) {
	if mapping.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(mapping.Content) {
			return mapping.Content[i], mapping.Content[i]
		}
		return nil, nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if strings.EqualFold(pair[0].Value, key) {
			return pair[0], pair[1]
		}
	}
	return nil, nil
}

func (d document) text(key string) string {
	if _, value := d.child(d.node, key); value != nil {
		return value.Value
	}
	return ""
}

// place returns FILE:LINE for a field, or for as much of its path as is there.
func (d document) place(path string) string {
	line, node := d.node.Line, d.node
	for key := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '.' || c == '[' || c == ']' }) {
		name, value := d.child(node, key)
		if name == nil {
			break
		}
		line, node = name.Line, value
	}
	return fmt.Sprintf("%s:%d", d.name, line)
}
