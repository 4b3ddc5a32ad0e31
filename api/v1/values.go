package v1

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// RedactedAnnotation marks a Secret whose values were left out, as they are from
// lists and watches. Such a Secret cannot be written.
const RedactedAnnotation = "stoke/redacted"

// Secret is values that a function reads as files or variables. It is Kubernetes'
// own kind, with apiVersion v1.
//
// +kubebuilder:object:root=true
// +kubebuilder:skipversion
type Secret struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Type is Opaque by default.
	Type string            `json:"type,omitempty"`
	Data map[string][]byte `json:"data,omitempty"`
	// StringData is moved into Data.
	StringData map[string]string `json:"stringData,omitempty"`
	// Immutable keeps the values from changing.
	Immutable bool `json:"immutable,omitempty"`
}

// ConfigMap is a [Secret] whose values need no hiding.
//
// +kubebuilder:object:root=true
// +kubebuilder:skipversion
type ConfigMap struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Data       map[string]string `json:"data,omitempty"`
	BinaryData map[string][]byte `json:"binaryData,omitempty"`
	// Immutable keeps the values from changing.
	Immutable bool `json:"immutable,omitempty"`
}

// GetConditions implements [Object]. A Secret is ready once it is stored.
func (s *Secret) GetConditions() []metav1.Condition { return stored(s.Generation) }

// GetConditions implements [Object]. A ConfigMap is ready once it is stored.
func (c *ConfigMap) GetConditions() []metav1.Condition { return stored(c.Generation) }

func stored(generation int64) []metav1.Condition {
	return []metav1.Condition{{Type: ConditionReady, Status: metav1.ConditionTrue, Reason: ReasonReady, ObservedGeneration: generation}}
}

// Default implements [Object].
func (s *Secret) Default() {
	fill(&s.Type, "Opaque")
	if s.Data == nil && len(s.StringData) > 0 {
		s.Data = map[string][]byte{}
	}
	for key, value := range s.StringData {
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
}

// Default implements [Object].
func (*ConfigMap) Default() {}

// Validate implements [Object]. It never quotes a value.
func (s *Secret) Validate() field.ErrorList {
	p := checkMeta(&s.ObjectMeta, dottedName)
	p.keys(field.NewPath("data"), slices.Sorted(maps.Keys(s.Data)))
	if s.Annotations[RedactedAnnotation] != "" {
		p = append(p, field.Forbidden(field.NewPath("data"), "this came from a list, which leaves the values out"))
	}
	if slices.Contains([]string{"kubernetes.io/service-account-token", "helm.sh/release.v1"}, s.Type) {
		p.invalid(field.NewPath("type"), s.Type, "functions cannot have a Secret of this type")
	}
	return field.ErrorList(p)
}

// Validate implements [Object].
func (c *ConfigMap) Validate() field.ErrorList {
	p := checkMeta(&c.ObjectMeta, dottedName)
	p.keys(field.NewPath("data"), slices.Sorted(maps.Keys(c.Data)))
	binary := slices.Sorted(maps.Keys(c.BinaryData))
	p.keys(field.NewPath("binaryData"), binary)
	for _, key := range binary {
		if _, twice := c.Data[key]; twice {
			p = append(p, field.Duplicate(field.NewPath("binaryData"), key))
		}
	}
	return field.ErrorList(p)
}

func (p *problems) keys(path *field.Path, keys []string) {
	for _, key := range keys {
		if why := validation.IsConfigMapKey(key); len(why) > 0 {
			shown, _, _ := strings.Cut(key, "=") // what follows is likely a value
			p.invalid(path, shown, "a key is made of letters, digits, '-', '_' and '.', and does not begin with '..'")
		}
	}
}
