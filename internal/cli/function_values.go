package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// valueFlags are those that give a function variables and files.
func valueFlags(s *settings[*v1.Function]) {
	type fn = *v1.Function
	s.list("env-var", "e", "a variable, as KEY=VALUE, stored as plain text; KEY- removes one (repeatable)", func(f fn, values []string) error {
		return mergeVariables(&f.Spec.Env, values)
	})
	s.list("env-from", "", `a variable for each key of secret/NAME or configmap/NAME (repeatable; "" for none)`, func(f fn, sources []string) error {
		f.Spec.EnvFrom = nil
		for _, source := range splitCommas(sources) {
			noun, name, _ := strings.Cut(source, "/")
			switch ref, k := (corev1.LocalObjectReference{Name: name}), kind.Named(noun); {
			case k == kind.Secret && name != "":
				f.Spec.EnvFrom = append(f.Spec.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: ref}})
			case k == kind.ConfigMap && name != "":
				f.Spec.EnvFrom = append(f.Spec.EnvFrom, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref}})
			default:
				return fmt.Errorf("%q is neither secret/NAME nor configmap/NAME", source)
			}
		}
		return nil
	})
	s.list("env-file", "", "a .env file, whose variables are kept in the Secret NAME-env (repeatable)", func(f fn, _ []string) error {
		readEnvSecret(f)
		return nil
	})
	mounts := func(flag, usage string, field func(fn) *[]v1.Mount) {
		s.list(flag, "", usage+` (repeatable; "" for none)`, func(f fn, names []string) error {
			*field(f) = nil
			for _, name := range splitCommas(names) {
				*field(f) = append(*field(f), v1.Mount{Reference: v1.Reference{Name: name}})
			}
			return nil
		})
	}
	mounts("secret", "a Secret whose keys the function reads as files", func(f fn) *[]v1.Mount { return &f.Spec.Secrets })
	mounts("configmap", "a ConfigMap whose keys the function reads as files", func(f fn) *[]v1.Mount { return &f.Spec.ConfigMaps })
}

// envSecret names the Secret that holds a function's .env files.
func envSecret(function string) string { return function + "-env" }

func readEnvSecret(fn *v1.Function) {
	ref := corev1.LocalObjectReference{Name: envSecret(fn.Name)}
	if !slices.ContainsFunc(fn.Spec.EnvFrom, func(from corev1.EnvFromSource) bool { return from.SecretRef != nil && from.SecretRef.Name == ref.Name }) {
		fn.Spec.EnvFrom = append(fn.Spec.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: ref}})
	}
}

// envFiles returns those that --env-file names.
func envFiles(s *settings[*v1.Function]) []string {
	paths, _ := s.flags.GetStringArray("env-file") // every function's settings have it
	return paths
}

// putEnvFiles stores the variables of the files that --env-file names, if any. It comes
// when the command has been checked, and before it writes the function.
func (a *app) putEnvFiles(ctx context.Context, s *settings[*v1.Function], function string) error {
	if !s.flags.Changed("env-file") {
		return nil
	} else if a.draft.on() {
		return usagef("--env-file would put secrets in the spec; make them with 'stoke secret create NAME --from-env-file', and use --env-from secret/NAME")
	}
	return a.putEnvSecret(ctx, function, envFiles(s))
}

func (a *app) putEnvSecret(ctx context.Context, function string, paths []string) error {
	secret := &v1.Secret{ObjectMeta: a.meta(envSecret(function)), Data: map[string][]byte{}}
	secret.Labels = map[string]string{kind.DeployedLabel: function}
	for _, path := range paths {
		variables, err := readDotenv(path)
		if err != nil {
			return err
		}
		maps.Copy(secret.Data, variables)
	}
	if stored, err := find[*v1.Secret](ctx, a, secret.Name); err != nil {
		return err
	} else if stored != nil && stored.Labels[kind.DeployedLabel] != function {
		return fmt.Errorf("%s exists, and --env-file did not make it; use it with --env-from secret/%s, or delete it", title(stored), stored.Name)
	}
	_, err := a.put(ctx, secret)
	return err
}

// describeValues names what a function reads, and never a value.
func describeValues(fn *v1.Function) (variables, sources string) {
	var names, refs []string
	for _, v := range fn.Spec.Env {
		names = append(names, v.Name)
	}
	for _, ref := range kind.ValueSources(&fn.Spec) {
		refs = append(refs, ref.Kind.Noun+" "+ref.Name)
	}
	return strings.Join(names, ", "), strings.Join(slices.Compact(slices.Sorted(slices.Values(refs))), ", ")
}
