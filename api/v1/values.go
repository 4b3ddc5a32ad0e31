package v1

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// RedactedAnnotation marks a copy of a Secret that has had its values removed. Lists and watches return such
// copies. The server refuses to store a Secret with this annotation, because that would erase the values.
// It also marks a WorkflowRun as a read-only token sees it, without its input and its output.
const RedactedAnnotation = "stoke/redacted"

// Secret holds confidential values that a function reads as files or as environment variables. It is compatible
// with the Kubernetes Secret kind, and its apiVersion is v1.
//
// +kubebuilder:object:root=true
// +kubebuilder:skipversion
type Secret struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Type is Opaque by default.
	Type string            `json:"type,omitempty"`
	Data map[string][]byte `json:"data,omitempty"`
	// StringData is a way to give values as plain text. [Secret.Default] moves its entries into Data.
	StringData map[string]string `json:"stringData,omitempty"`
	// Immutable, if true, prevents changes to the values.
	Immutable bool `json:"immutable,omitempty"`
}

// ConfigMap is like a [Secret], but holds values that are not confidential.
//
// +kubebuilder:object:root=true
// +kubebuilder:skipversion
type ConfigMap struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Data       map[string]string `json:"data,omitempty"`
	BinaryData map[string][]byte `json:"binaryData,omitempty"`
	// Immutable, if true, prevents changes to the values.
	Immutable bool `json:"immutable,omitempty"`
}

// GetConditions implements [Object]. A Secret is ready once it is stored.
func (s *Secret) GetConditions() []metav1.Condition { return readyConditions(s.Generation) }

// GetConditions implements [Object]. A ConfigMap is ready once it is stored.
func (c *ConfigMap) GetConditions() []metav1.Condition { return readyConditions(c.Generation) }

func readyConditions(generation int64) []metav1.Condition {
	return []metav1.Condition{{Type: ConditionReady, Status: metav1.ConditionTrue, Reason: ReasonReady, ObservedGeneration: generation}}
}

// Default implements [Object].
func (s *Secret) Default() {
	setDefault(&s.Type, "Opaque")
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

// Validate implements [Object]. Its errors never contain the Secret's values.
func (s *Secret) Validate() field.ErrorList {
	p := checkMetadata(&s.ObjectMeta, validateDNSSubdomain)
	p.checkKeys(field.NewPath("data"), slices.Sorted(maps.Keys(s.Data)))
	if s.Annotations[RedactedAnnotation] != "" {
		p = append(p, field.Forbidden(field.NewPath("data"), "this Secret came from a list, which leaves the values out; get the Secret by name instead"))
	}
	if slices.Contains([]string{"kubernetes.io/service-account-token", "helm.sh/release.v1"}, s.Type) {
		p.addInvalid(field.NewPath("type"), s.Type, "functions cannot have a Secret of this type")
	}
	return field.ErrorList(p)
}

// Validate implements [Object].
func (c *ConfigMap) Validate() field.ErrorList {
	p := checkMetadata(&c.ObjectMeta, validateDNSSubdomain)
	p.checkKeys(field.NewPath("data"), slices.Sorted(maps.Keys(c.Data)))
	binary := slices.Sorted(maps.Keys(c.BinaryData))
	p.checkKeys(field.NewPath("binaryData"), binary)
	for _, key := range binary {
		if _, isDuplicate := c.Data[key]; isDuplicate {
			p = append(p, field.Duplicate(field.NewPath("binaryData"), key))
		}
	}
	return field.ErrorList(p)
}

func (p *problems) checkKeys(path *field.Path, keys []string) {
	for _, key := range keys {
		if len(validation.IsConfigMapKey(key)) > 0 {
			shown, _, _ := strings.Cut(key, "=") // Text after an equals sign is probably a secret value, so it is not shown.
			p.addInvalid(path, shown, "a key is made of letters, digits, '-', '_' and '.', and does not begin with '..'")
		}
	}
}
