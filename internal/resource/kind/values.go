package kind

import (
	"maps"
	"slices"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Values returns those of a Secret or a ConfigMap, in a new map.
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

// SetValues replaces those of a Secret or a ConfigMap.
func SetValues(obj v1.Object, values map[string][]byte) {
	switch obj := obj.(type) {
	case *v1.Secret:
		obj.Data = values
	case *v1.ConfigMap:
		obj.Data, obj.BinaryData = map[string]string{}, map[string][]byte{}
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
func ValueSources(spec *v1.FunctionSpec) (refs []Reference) {
	for _, m := range spec.Secrets {
		refs = append(refs, Reference{Secret, m.Name})
	}
	for _, m := range spec.ConfigMaps {
		refs = append(refs, Reference{ConfigMap, m.Name})
	}
	for _, from := range spec.EnvFrom {
		if source, ok := SourceOfAll(from); ok {
			refs = append(refs, source.Reference)
		}
	}
	for _, v := range spec.Env {
		if source, ok := SourceOf(v); ok {
			refs = append(refs, source.Reference)
		}
	}
	return refs
}

// A Source is where variables get their values.
type Source struct {
	Reference
	// Key is empty for all of them.
	Key      string
	Optional bool
}

// SourceOf returns the key that a variable takes its value from, if it does.
func SourceOf(v corev1.EnvVar) (Source, bool) {
	switch from := v.ValueFrom; {
	case from == nil:
	case from.SecretKeyRef != nil:
		return Source{Reference{Secret, from.SecretKeyRef.Name}, from.SecretKeyRef.Key, isSet(from.SecretKeyRef.Optional)}, true
	case from.ConfigMapKeyRef != nil:
		return Source{Reference{ConfigMap, from.ConfigMapKeyRef.Name}, from.ConfigMapKeyRef.Key, isSet(from.ConfigMapKeyRef.Optional)}, true
	}
	return Source{}, false
}

// SourceOfAll is [SourceOf] for an entry of envFrom.
func SourceOfAll(from corev1.EnvFromSource) (Source, bool) {
	switch {
	case from.SecretRef != nil:
		return Source{Reference: Reference{Secret, from.SecretRef.Name}, Optional: isSet(from.SecretRef.Optional)}, true
	case from.ConfigMapRef != nil:
		return Source{Reference: Reference{ConfigMap, from.ConfigMapRef.Name}, Optional: isSet(from.ConfigMapRef.Optional)}, true
	}
	return Source{}, false
}

func isSet(flag *bool) bool { return flag != nil && *flag }

// HasPodValues reports whether any variable has a value that only a kubelet can give.
func HasPodValues(env []corev1.EnvVar) bool {
	return slices.ContainsFunc(env, func(v corev1.EnvVar) bool {
		_, stored := SourceOf(v)
		return v.ValueFrom != nil && !stored
	})
}
