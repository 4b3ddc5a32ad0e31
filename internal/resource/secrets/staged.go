package secrets

import (
	"cmp"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// nameToRead returns the name of the staged copy of a Secret or a ConfigMap, if a version has such a copy.
// Otherwise it returns the object's own name.
func nameToRead(view *store.View, version *v1.FunctionVersion, source kind.Reference) string {
	staged, ok := kind.StagedCopyFor(version, source)
	if ok && view.Get(staged.Kind, store.SameNamespace(version, staged.Name)) != nil {
		return staged.Name
	}
	return source.Name
}

// WithStagedNames returns a copy of a version that names the staged copies of its Secrets and ConfigMaps, where those exist.
// It is for a pod whose values the kubelet reads by name.
func WithStagedNames(view *store.View, version *v1.FunctionVersion) *v1.FunctionVersion {
	renamed := version.DeepCopy()
	spec := &renamed.Spec.Snapshot
	rename := func(k *kind.Kind, name *string) {
		*name = nameToRead(view, version, kind.Reference{Kind: k, Name: *name})
	}
	for k, mounts := range map[*kind.Kind][]v1.Mount{kind.Secret: spec.Secrets, kind.ConfigMap: spec.ConfigMaps} {
		for i, mount := range mounts {
			mounts[i].MountPath = cmp.Or(mount.MountPath, mount.Namespace+"/"+mount.Name)
			rename(k, &mounts[i].Name)
		}
	}
	for _, from := range spec.EnvFrom {
		if from.SecretRef != nil {
			rename(kind.Secret, &from.SecretRef.Name)
		}
		if from.ConfigMapRef != nil {
			rename(kind.ConfigMap, &from.ConfigMapRef.Name)
		}
	}
	for _, variable := range spec.Env {
		from := variable.ValueFrom
		if from != nil && from.SecretKeyRef != nil {
			rename(kind.Secret, &from.SecretKeyRef.Name)
		}
		if from != nil && from.ConfigMapKeyRef != nil {
			rename(kind.ConfigMap, &from.ConfigMapKeyRef.Name)
		}
	}
	return renamed
}
