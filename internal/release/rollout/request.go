package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/fieldmask"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A request is a release as it was submitted. Its exported fields are stored in a sealed record.
type request struct {
	Spec v1.ReleaseSpec
	// Caller is the token whose limits apply to the changes.
	Caller v1.Token

	subject store.Key
	changes []change
}

// A change is a decoded [v1.Change].
type change struct {
	action string
	object v1.Object
	fields []string
	// unlessWorkflow is described at [v1.Change].
	unlessWorkflow bool
}

// An objectID identifies an object of any kind.
type objectID struct {
	kind *kind.Kind
	key  store.Key
}

func idOf(obj v1.Object) objectID { return objectID{kind.Of(obj), store.KeyOf(obj)} }

// idFor returns the ID of the object that obj refers to.
func idFor(obj v1.Object, ref kind.Reference) objectID {
	return objectID{ref.Kind, store.SameNamespace(obj, ref.Name)}
}

// String names the object in a message, as in "function hello".
func (id objectID) String() string { return id.kind.Noun + " " + id.key.Name }

// function returns the key of the function that the request's subject names. ok is false for any other subject.
func (q *request) function() (key store.Key, ok bool) {
	name, ok := strings.CutPrefix(q.subject.Name, v1.FunctionSubjectPrefix)
	return store.Key{Namespace: q.subject.Namespace, Name: name}, ok
}

func (q *request) isRestore() bool { return q.subject.Name == v1.RestoreSubject }

// isOneOff reports whether the request has nothing to do with the other releases of its subject.
func (q *request) isOneOff() bool { return q.isRestore() || q.subject.Name == v1.ApplySubject }

// loadRequest returns the request of a stored release. With an error, it returns a request that has no changes.
func (c *Controller) loadRequest(ctx context.Context, release *v1.Release) (*request, error) {
	// A release that was written with kubectl has its changes in its spec. It may change only its own namespace.
	caller := v1.Token{Name: "kubectl", Namespace: release.Namespace, Access: v1.AccessFull}
	loaded := &request{Spec: release.Spec, Caller: caller, subject: subjectOf(release)}
	empty := &request{Spec: release.Spec, Caller: caller, subject: loaded.subject}
	if valid := condition.Valid(release); !valid.IsTrue() {
		return empty, fail(valid.Reason, "%s", valid.Message)
	}
	if release.Spec.Request != nil {
		loaded = &request{subject: loaded.subject}
		if err := c.unseal(ctx, loaded.subject, release.Spec.Request, loaded); err != nil {
			return empty, err
		}
	}
	if err := c.decodeChanges(loaded); err != nil {
		return empty, err
	}
	return loaded, nil
}

// decodeChanges fills in a request's changes from its spec. It makes the checks that need no stored object.
func (c *Controller) decodeChanges(q *request) error {
	seen := sets.New[objectID]()
	for i, encoded := range q.Spec.Changes {
		decoded, err := c.decodeChange(q, encoded)
		if err != nil {
			return fail(v1.ReasonInvalid, "change %d of the release: %v", i+1, err)
		}
		id := idOf(decoded.object)
		if err := checkNamespace(q.Caller, id); err != nil {
			return err
		}
		if !c.View.Covers(id.key.Namespace) {
			return fail(v1.ReasonRefused, "%s: this installation does not serve namespace %s (the chart's value namespaces)", id, id.key.Namespace)
		}
		if seen.Has(id) {
			return fail(v1.ReasonInvalid, "the release has two changes for %s", id)
		}
		seen.Insert(id)
		q.changes = append(q.changes, decoded)
	}
	return nil
}

func checkNamespace(caller v1.Token, id objectID) error {
	if !token.CoversNamespace(caller, id.key.Namespace) {
		return admission.Forbidden(caller, "is for namespace %s, and %s is in namespace %s", caller.Namespace, id, id.key.Namespace)
	}
	return nil
}

func (c *Controller) decodeChange(q *request, encoded v1.Change) (change, error) {
	var meta metav1.PartialObjectMetadata
	if err := json.Unmarshal(encoded.Object.Raw, &meta); err != nil || meta.Name == "" {
		return change{}, errors.New("it needs an object with a kind and a name")
	}
	k := kind.Named(meta.Kind)
	isRestoredVersion := k == kind.FunctionVersion && q.isRestore()
	if k == nil || (k.ServerMade && !isRestoredVersion) {
		return change{}, fmt.Errorf("a release cannot change the kind %q", meta.Kind)
	}
	if err := c.Limits.Resource.Check(int64(len(encoded.Object.Raw))); err != nil {
		return change{}, fmt.Errorf("%s %s is %w", k.Noun, meta.Name, err)
	}

	obj := k.New()
	unknown, err := manifest.Decode(encoded.Object.Raw, obj)
	if err != nil {
		return change{}, fmt.Errorf("%s %s: %w", k.Noun, meta.Name, err)
	}
	if len(unknown) > 0 {
		return change{}, fmt.Errorf("%s %s has %s, which this server does not know", k.Noun, meta.Name, unknown[0])
	}
	obj.SetNamespace(cmp.Or(obj.GetNamespace(), q.subject.Namespace))
	if len(validation.IsDNS1123Label(obj.GetNamespace())) > 0 {
		return change{}, fmt.Errorf("%q cannot be a namespace: use lower-case letters, digits and '-'", obj.GetNamespace())
	}
	for _, path := range encoded.Fields {
		if err := fieldmask.Check(obj, path); err != nil {
			return change{}, fmt.Errorf("%s: %w", kind.Title(obj), err)
		}
	}
	// Default moves a Secret's stringData into its data, where the fields of a change are looked for.
	if k == kind.Secret {
		obj.Default()
	}
	return change{action: encoded.Action, object: obj, fields: encoded.Fields, unlessWorkflow: encoded.UnlessWorkflow}, nil
}
