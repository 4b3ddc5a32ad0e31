package deploy

import (
	"context"
	"maps"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/project/dotenv"
	"github.com/stokefn/stoke/internal/project/remote"
)

// EnvSecretName returns the name of the Secret that holds the variables from a function's .env files.
func EnvSecretName(function string) string { return function + "-env" }

// UseEnvSecret makes a function take environment variables from the Secret for its .env files.
// It reports whether that has changed the function.
func UseEnvSecret(fn *v1.Function) bool {
	name := EnvSecretName(fn.Name)
	isUsed := slices.ContainsFunc(fn.Spec.EnvFrom, func(from corev1.EnvFromSource) bool {
		return from.SecretRef != nil && from.SecretRef.Name == name
	})
	if !isUsed {
		source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		fn.Spec.EnvFrom = append(fn.Spec.EnvFrom, corev1.EnvFromSource{SecretRef: source})
	}
	return !isUsed
}

// EnvSecretChange returns the change that stores the variables of some .env files in a function's Secret, in place of its earlier values.
func EnvSecretChange(fn *v1.Function, paths []string) (v1.Change, error) {
	secret, err := readEnvSecret(fn, paths)
	return client.NewChange(v1.ActionSet, secret, "data"), err
}

func readEnvSecret(fn *v1.Function, paths []string) (*v1.Secret, error) {
	secret := &v1.Secret{ObjectMeta: deployedMeta(fn.Namespace, EnvSecretName(fn.Name), fn.Name), Data: map[string][]byte{}}
	for _, path := range paths {
		variables, err := dotenv.Read(path)
		if err != nil {
			return secret, err
		}
		maps.Copy(secret.Data, variables)
	}
	return secret, remote.Validate(secret)
}

func (r *Request) hasEnvFiles() bool { return len(r.EnvFiles)+len(r.OptionalEnvFiles) > 0 }

func (d *deployment) planVariables(context.Context) error {
	if !d.request.hasEnvFiles() {
		return nil
	}
	paths := slices.Clone(d.request.EnvFiles)
	for _, path := range d.request.OptionalEnvFiles {
		// A Python virtual environment may be a directory named .env.
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			paths = append(paths, path)
		}
	}
	secret, err := readEnvSecret(d.function, paths)
	d.add(secret, "data")
	return err
}
