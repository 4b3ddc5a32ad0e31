// Package binding gives a version the values of the Secrets and ConfigMaps that it
// names, as they are now. A version holds only their names, so a rollback never
// restores a secret, and it can name only those of its own namespace.
package binding

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"unicode/utf8"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// The directories that files go in, which are at the root where Fission's paths can exist.
const (
	SecretsDir = "secrets"
	ConfigsDir = "configs"
)

// Values are what an instance is given beside its code.
type Values struct {
	Variables map[string]string
	// Files are by slash-separated path, which begins with one of the directories.
	Files map[string][]byte
	// Revision changes when they do. It is empty for a version that names no source.
	Revision string
}

// Dir returns the directory of a Secret's or a ConfigMap's files.
func Dir(k *kind.Kind, m v1.Mount) string {
	root := ConfigsDir
	if k == kind.Secret {
		root = SecretsDir
	}
	return path.Join(root, cmp.Or(m.MountPath, m.Namespace+"/"+m.Name))
}

// Resolve returns a version's values, or says what is missing. It never quotes one.
func Resolve(view *store.View, version *v1.FunctionVersion) (Values, error) {
	spec := &version.Spec.Snapshot
	r := resolver{view, version.Namespace, Values{Variables: map[string]string{}, Files: map[string][]byte{}}}
	if err := cmp.Or(r.files(kind.Secret, spec.Secrets), r.files(kind.ConfigMap, spec.ConfigMaps), r.variables(spec)); err != nil {
		return Values{}, err
	}
	if len(kind.ValueSources(spec)) > 0 {
		all, _ := json.Marshal(r.Values) // maps of strings and bytes, which it sorts
		r.Revision = fmt.Sprintf("%.16x", sha256.Sum256(all))
	}
	return r.Values, nil
}

// Observed returns the resource versions of the sources that a function names and that exist.
func Observed(view *store.View, fn *v1.Function) (versions map[string]string) {
	r := resolver{view: view, namespace: fn.Namespace}
	for _, ref := range kind.ValueSources(&fn.Spec) {
		if obj := r.find(ref); obj != nil {
			if versions == nil {
				versions = map[string]string{}
			}
			versions[ref.String()] = obj.GetResourceVersion()
		}
	}
	return versions
}

type resolver struct {
	view      *store.View
	namespace string
	Values
}

func (r resolver) find(ref kind.Reference) v1.Object {
	key := store.Key{Namespace: r.namespace, Name: ref.Name}
	if secret := r.view.Secrets.Get(key); secret != nil && ref.Kind == kind.Secret {
		return secret
	} else if config := r.view.ConfigMaps.Get(key); config != nil && ref.Kind == kind.ConfigMap {
		return config
	}
	return nil
}

// read returns a source's values: all, one or, if it is optional, perhaps none.
func (r resolver) read(source kind.Source) (map[string][]byte, error) {
	obj := r.find(source.Reference)
	values := kind.Values(obj)
	switch value, has := values[source.Key]; {
	case obj != nil && source.Key == "":
		return values, nil
	case has:
		return map[string][]byte{source.Key: value}, nil
	case source.Optional:
		return nil, nil
	case obj == nil:
		return nil, fmt.Errorf("%s %s does not exist", source.Kind.Noun, source.Name)
	}
	return nil, fmt.Errorf("%s %s has no key %s", source.Kind.Noun, source.Name, source.Key)
}

func (r resolver) files(k *kind.Kind, mounts []v1.Mount) error {
	for _, m := range mounts {
		values, err := r.read(kind.Source{Reference: kind.Reference{Kind: k, Name: m.Name}})
		if err != nil {
			return err
		}
		for key, value := range values {
			r.Files[path.Join(Dir(k, m), key)] = value
		}
	}
	return nil
}

// variables go in Kubernetes' order: a later source wins, and env over envFrom.
func (r resolver) variables(spec *v1.FunctionSpec) error {
	for _, from := range spec.EnvFrom {
		if source, ok := kind.SourceOfAll(from); ok {
			if err := r.set(source, func(key string) string { return from.Prefix + key }); err != nil {
				return err
			}
		}
	}
	for _, v := range spec.Env {
		if source, ok := kind.SourceOf(v); ok {
			if err := r.set(source, func(string) string { return v.Name }); err != nil {
				return err
			}
		} else if v.ValueFrom == nil {
			r.Variables[v.Name] = v.Value
		}
	}
	return nil
}

func (r resolver) set(source kind.Source, name func(key string) string) error {
	values, err := r.read(source)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !utf8.Valid(values[key]) || bytes.ContainsRune(values[key], 0) {
			return fmt.Errorf("key %s of %s %s is not text, so it can be a file but not a variable", key, source.Kind.Noun, source.Name)
		}
		r.Variables[name(key)] = string(values[key])
	}
	return err
}
