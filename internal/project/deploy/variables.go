package deploy

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/dotenv"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// envSecretName returns the name of the Secret that holds the variables from a function's .env files.
func envSecretName(function string) string { return function + "-env" }

// UseEnvSecret makes a function take environment variables from the Secret that [PutEnvSecret] writes.
func UseEnvSecret(fn *v1.Function) {
	name := envSecretName(fn.Name)
	isUsed := slices.ContainsFunc(fn.Spec.EnvFrom, func(from corev1.EnvFromSource) bool {
		return from.SecretRef != nil && from.SecretRef.Name == name
	})
	if !isUsed {
		source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		fn.Spec.EnvFrom = append(fn.Spec.EnvFrom, corev1.EnvFromSource{SecretRef: source})
	}
}

// PutEnvSecret stores the variables of some .env files in the Secret FUNCTION-env, in place of its earlier values.
// It refuses to overwrite a Secret of that name that it did not create.
func PutEnvSecret(ctx context.Context, s *remote.Session, function string, paths []string) error {
	secret := &v1.Secret{ObjectMeta: s.Meta(envSecretName(function)), Data: map[string][]byte{}}
	secret.Labels = map[string]string{kind.DeployedLabel: function}
	for _, path := range paths {
		variables, err := dotenv.Read(path)
		if err != nil {
			return err
		}
		maps.Copy(secret.Data, variables)
	}
	stored, err := remote.Find[*v1.Secret](ctx, s, secret.Name)
	if err != nil {
		return err
	}
	if stored != nil && stored.Labels[kind.DeployedLabel] != function {
		return fmt.Errorf("%s exists, and --env-file did not make it; use it with --env-from secret/%s, or delete it", kind.Title(stored), stored.Name)
	}
	_, err = s.Put(ctx, secret)
	return err
}
