package rollout

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// diff returns a unified diff of what the plan would change. It shows code as a checksum, and never shows a Secret's values.
func (p *plan) diff() (string, error) {
	var text strings.Builder
	for _, e := range p.entriesOf(kind.All...) {
		oldName, oldYAML, err := diffSide(e.before, e.before)
		if err != nil {
			return "", err
		}
		newName, newYAML, err := diffSide(e.after, e.before)
		if err != nil {
			return "", err
		}
		text.Write(diff.Diff(oldName, oldYAML, newName, newYAML))
	}
	return text.String(), nil
}

// hideSecretValues replaces the values of a request's Secrets with random values.
// A token that may not read a Secret could otherwise learn from a preview whether it has guessed a value.
func (q *request) hideSecretValues() {
	for _, change := range q.changes {
		if secret, isSecret := change.object.(*v1.Secret); isSecret {
			for key := range secret.Data {
				secret.Data[key] = []byte(rand.Text())
			}
		}
	}
}

// diffSide returns the name and the text for one side of a diff. Both objects may be nil.
func diffSide(obj, stored v1.Object) (string, []byte, error) {
	if obj == nil {
		return "/dev/null", nil, nil
	}
	shown := kind.UserFields(obj)
	delete(shown.GetAnnotations(), kind.DeclaredFieldsAnnotation)
	delete(shown.GetAnnotations(), kind.LimitedAnnotation)
	delete(shown.GetAnnotations(), corev1.LastAppliedConfigAnnotation) // kubectl's copy of the object, with a Secret's values
	switch shown := shown.(type) {
	case *v1.Package:
		replaceLiteralByChecksum(&shown.Spec.Source)
		replaceLiteralByChecksum(&shown.Spec.Deployment)
	case *v1.Secret:
		hideValues(shown, stored)
	}
	text, err := yaml.Marshal(shown)
	return kind.QualifiedTitle(obj), text, err
}

func replaceLiteralByChecksum(archive *v1.Archive) {
	if len(archive.Literal) > 0 {
		archive.Checksum.Sum = fmt.Sprintf("%x", sha256.Sum256(archive.Literal))
		archive.Literal = nil
	}
}

// hideValues replaces each value of a Secret with a text that says only whether it differs from the stored value.
func hideValues(secret *v1.Secret, stored v1.Object) {
	storedValues := kind.Values(stored)
	secret.StringData = map[string]string{}
	for key, value := range secret.Data {
		secret.StringData[key] = "(hidden, and new)"
		if stored != nil && bytes.Equal(storedValues[key], value) {
			secret.StringData[key] = "(hidden)"
		}
	}
	secret.Data = nil
}
