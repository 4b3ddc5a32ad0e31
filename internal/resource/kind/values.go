package kind

import (
	"maps"
	"slices"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Values returns a new map with the keys and values of a Secret or a ConfigMap.
func Values(obj v1.Object) map[string][]byte {
	values := map[string][]byte{}
	switch obj := obj.(type) {
	case *v1.Secret:
		maps.Copy(values, obj.Data)
	case *v1.ConfigMap:
		maps.Copy(values, obj.BinaryData)
		for key, value := range obj.Data {
			values[key] = []byte(value)
		}
	}
	return values
}

// SetValues replaces the keys and values of a Secret or a ConfigMap.
func SetValues(obj v1.Object, values map[string][]byte) {
	switch obj := obj.(type) {
	case *v1.Secret:
		obj.Data = values
	case *v1.ConfigMap:
		obj.Data = map[string]string{}
		obj.BinaryData = map[string][]byte{}
		for key, value := range values {
			if utf8.Valid(value) {
				obj.Data[key] = string(value)
			} else {
				obj.BinaryData[key] = value
			}
		}
	}
}

// ValueSources lists the Secrets and ConfigMaps that a function reads.
func ValueSources(spec *v1.FunctionSpec) []Reference {
	var refs []Reference
	for _, mount := range spec.Secrets {
		refs = append(refs, Reference{Secret, mount.Name})
	}
	for _, mount := range spec.ConfigMaps {
		refs = append(refs, Reference{ConfigMap, mount.Name})
	}
	for _, from := range spec.EnvFrom {
		if source, ok := SourceOfEnvFrom(from); ok {
			refs = append(refs, source.Reference)
		}
	}
	for _, variable := range spec.Env {
		if source, ok := SourceOfVariable(variable); ok {
			refs = append(refs, source.Reference)
		}
	}
	return refs
}

// OptionalValueSources lists the Secrets and ConfigMaps that a function reads in a way that allows them to be missing.
func OptionalValueSources(spec *v1.FunctionSpec) []Reference {
	var refs []Reference
	for _, from := range spec.EnvFrom {
		if source, _ := SourceOfEnvFrom(from); source.Optional {
			refs = append(refs, source.Reference)
		}
	}
	for _, variable := range spec.Env {
		if source, _ := SourceOfVariable(variable); source.Optional {
			refs = append(refs, source.Reference)
		}
	}
	return refs
}

// A ValueSource is a Secret or a ConfigMap from which environment variables take their values.
type ValueSource struct {
	Reference
	// Key selects one value. If it is empty, every value is used.
	Key string
	// Optional is set if the object or the key may be missing.
	Optional bool
}

// SourceOfVariable returns the source of a variable that takes its value from a Secret or a ConfigMap.
func SourceOfVariable(variable corev1.EnvVar) (ValueSource, bool) {
	if variable.ValueFrom == nil {
		return ValueSource{}, false
	}
	if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
		return ValueSource{Reference{Secret, ref.Name}, ref.Key, isTrue(ref.Optional)}, true
	}
	if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
		return ValueSource{Reference{ConfigMap, ref.Name}, ref.Key, isTrue(ref.Optional)}, true
	}
	return ValueSource{}, false
}

// SourceOfEnvFrom returns the Secret or the ConfigMap that an entry of envFrom names.
func SourceOfEnvFrom(from corev1.EnvFromSource) (ValueSource, bool) {
	if ref := from.SecretRef; ref != nil {
		return ValueSource{Reference: Reference{Secret, ref.Name}, Optional: isTrue(ref.Optional)}, true
	}
	if ref := from.ConfigMapRef; ref != nil {
		return ValueSource{Reference: Reference{ConfigMap, ref.Name}, Optional: isTrue(ref.Optional)}, true
	}
	return ValueSource{}, false
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

// HasValueFrom reports whether any variable has a valueFrom.
func HasValueFrom(env []corev1.EnvVar) bool {
	return slices.ContainsFunc(env, func(variable corev1.EnvVar) bool { return variable.ValueFrom != nil })
}

// HasPodValues reports whether any variable takes a value that only a kubelet can supply, such as a field of the pod.
func HasPodValues(env []corev1.EnvVar) bool {
	return slices.ContainsFunc(env, func(variable corev1.EnvVar) bool {
		_, isStored := SourceOfVariable(variable)
		return variable.ValueFrom != nil && !isStored
	})
}
