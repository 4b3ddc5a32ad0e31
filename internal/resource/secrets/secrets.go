// Package secrets turns the Secrets and ConfigMaps that a function version names into environment variables and files for its instances.
//
// A version holds only the names, and the current values are always used. A rollback therefore never restores an old secret.
// The one exception is a version that a release is putting into effect, which reads the release's staged copies.
// A version can use only the Secrets and ConfigMaps in its own namespace.
package secrets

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

// SecretsDir and ConfigsDir are the directories for the files of Secrets and of ConfigMaps.
// Where the backend allows it, they are at the root of the file system, as in Fission.
const (
	SecretsDir = "secrets"
	ConfigsDir = "configs"
)

// Values are the environment variables and the files that an instance gets in addition to its code.
type Values struct {
	Variables map[string]string
	// Files maps a slash-separated path to the file's content. Each path begins with [SecretsDir] or [ConfigsDir].
	Files map[string][]byte
	// Revision is a hash of Variables and Files. It is empty for a version that names no Secret or ConfigMap.
	Revision string
}

// Dir returns the relative path of the directory that holds the files of a mounted Secret or ConfigMap. k is the kind of the mounted object.
func Dir(k *kind.Kind, mount v1.Mount) string {
	root := ConfigsDir
	if k == kind.Secret {
		root = SecretsDir
	}
	return path.Join(root, cmp.Or(mount.MountPath, mount.Namespace+"/"+mount.Name))
}

// Resolve returns the current variables and files for a version.
// It returns an error if a required object or key is missing, or if a variable's value is not text. An error never contains a value.
func Resolve(view *store.View, version *v1.FunctionVersion) (Values, error) {
	spec := &version.Spec.Snapshot
	r := resolver{
		view:    view,
		version: version,
		values:  Values{Variables: map[string]string{}, Files: map[string][]byte{}},
	}
	if err := r.addFiles(kind.Secret, spec.Secrets); err != nil {
		return Values{}, err
	}
	if err := r.addFiles(kind.ConfigMap, spec.ConfigMaps); err != nil {
		return Values{}, err
	}
	if err := r.addVariables(spec); err != nil {
		return Values{}, err
	}
	if len(kind.ValueSources(spec)) > 0 {
		// Encoding these maps cannot fail. JSON sorts their keys, so equal values always have the same hash.
		encoded, _ := json.Marshal(r.values)
		r.values.Revision = fmt.Sprintf("%.16x", sha256.Sum256(encoded))
	}
	return r.values, nil
}

// ResolveBuildVariables returns the current environment variables for a package's build. Its errors are those of [Resolve].
func ResolveBuildVariables(view *store.View, pkg *v1.Package) (map[string]string, error) {
	reader := &v1.FunctionVersion{}
	reader.Namespace = pkg.Namespace
	reader.Spec.Snapshot = v1.FunctionSpec{Env: pkg.Spec.BuildEnv, EnvFrom: pkg.Spec.BuildEnvFrom}
	values, err := Resolve(view, reader)
	return values.Variables, err
}

// ResourceVersions returns the resource version of each existing Secret and ConfigMap that a function names.
// The map's keys are the objects' references as strings. The map is nil if there is no such object.
func ResourceVersions(view *store.View, fn *v1.Function) map[string]string {
	var versions map[string]string
	for _, reference := range kind.ValueSources(&fn.Spec) {
		obj := view.Get(reference.Kind, store.SameNamespace(fn, reference.Name))
		if obj == nil {
			continue
		}
		if versions == nil {
			versions = map[string]string{}
		}
		versions[reference.String()] = obj.GetResourceVersion()
	}
	return versions
}

// A resolver collects the [Values] of one version.
type resolver struct {
	view    *store.View
	version *v1.FunctionVersion
	values  Values
}

// readSource returns the entries that a source selects from its Secret or ConfigMap: every entry, or the one entry that source.Key names.
// If the object or the key is missing, it returns no entries for an optional source, and an error for a required source.
func (r *resolver) readSource(source kind.ValueSource) (map[string][]byte, error) {
	name := nameToRead(r.view, r.version, source.Reference)
	obj := r.view.Get(source.Kind, store.SameNamespace(r.version, name))
	entries := kind.Values(obj)
	value, hasKey := entries[source.Key]
	switch {
	case obj != nil && source.Key == "":
		return entries, nil
	case hasKey:
		return map[string][]byte{source.Key: value}, nil
	case source.Optional:
		return nil, nil
	case obj == nil:
		return nil, fmt.Errorf("%s %s does not exist", source.Kind.Noun, source.Name)
	}
	return nil, fmt.Errorf("%s %s has no key %s", source.Kind.Noun, source.Name, source.Key)
}

// addFiles adds one file for each entry of each mounted object. k is the kind of the mounted objects.
func (r *resolver) addFiles(k *kind.Kind, mounts []v1.Mount) error {
	for _, mount := range mounts {
		entries, err := r.readSource(kind.ValueSource{Reference: kind.Reference{Kind: k, Name: mount.Name}})
		if err != nil {
			return err
		}
		for key, value := range entries {
			r.values.Files[path.Join(Dir(k, mount), key)] = value
		}
	}
	return nil
}

// addVariables adds the environment variables of a function's spec.
// If a name is set twice, the precedence is the same as in Kubernetes: env overrides envFrom, and a later entry overrides an earlier entry.
func (r *resolver) addVariables(spec *v1.FunctionSpec) error {
	for _, envFrom := range spec.EnvFrom {
		source, hasSource := kind.SourceOfEnvFrom(envFrom)
		if !hasSource {
			continue
		}
		if err := r.addVariablesFrom(source, func(key string) string { return envFrom.Prefix + key }); err != nil {
			return err
		}
	}
	for _, variable := range spec.Env {
		source, hasSource := kind.SourceOfVariable(variable)
		switch {
		case hasSource:
			if err := r.addVariablesFrom(source, func(string) string { return variable.Name }); err != nil {
				return err
			}
		case variable.ValueFrom == nil:
			r.values.Variables[variable.Name] = variable.Value
		}
	}
	return nil
}

// addVariablesFrom adds one variable for each entry that a source selects. variableName returns the variable's name for an entry's key.
func (r *resolver) addVariablesFrom(source kind.ValueSource, variableName func(key string) string) error {
	entries, err := r.readSource(source)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		value := entries[key]
		if !utf8.Valid(value) || bytes.ContainsRune(value, 0) {
			return fmt.Errorf("key %s of %s %s is not text, so it can be a file but not a variable", key, source.Kind.Noun, source.Name)
		}
		r.values.Variables[variableName(key)] = string(value)
	}
	return nil
}
