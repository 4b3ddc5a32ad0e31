package function

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/deploy"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// addValueSettings adds the flags that give a function environment variables and files.
func addValueSettings(s *command.Settings[*v1.Function]) {
	type fn = *v1.Function
	s.List("env-var", "e", "a variable, as KEY=VALUE, stored as plain text; KEY- removes one (repeatable)", func(f fn, values []string) error {
		return command.MergeVariables(&f.Spec.Env, values)
	})
	s.List("env-from", "", `a variable for each key of secret/NAME or configmap/NAME (repeatable; "" for none)`, func(f fn, sources []string) (err error) {
		f.Spec.EnvFrom, err = ParseEnvSources(sources)
		return err
	})
	s.List("env-file", "", "a .env file, whose variables are kept in the Secret NAME-env (repeatable)", func(f fn, _ []string) error {
		deploy.UseEnvSecret(f)
		return nil
	})
	addMountFlag := func(flag, usage string, field func(fn) *[]v1.Mount) {
		s.List(flag, "", usage+` (repeatable; "" for none)`, func(f fn, names []string) error {
			*field(f) = nil
			for _, name := range command.SplitCommas(names) {
				*field(f) = append(*field(f), v1.Mount{Reference: v1.Reference{Name: name}})
			}
			return nil
		})
	}
	addMountFlag("secret", "a Secret whose keys the function reads as files", func(f fn) *[]v1.Mount { return &f.Spec.Secrets })
	addMountFlag("configmap", "a ConfigMap whose keys the function reads as files", func(f fn) *[]v1.Mount { return &f.Spec.ConfigMaps })
}

// ParseEnvSources parses the values of a flag that takes secret/NAME and configmap/NAME.
func ParseEnvSources(values []string) ([]corev1.EnvFromSource, error) {
	var sources []corev1.EnvFromSource
	for _, value := range command.SplitCommas(values) {
		noun, name, _ := strings.Cut(value, "/")
		ref := corev1.LocalObjectReference{Name: name}
		k := kind.Named(noun)
		switch {
		case k == kind.Secret && name != "":
			sources = append(sources, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: ref}})
		case k == kind.ConfigMap && name != "":
			sources = append(sources, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref}})
		default:
			return nil, fmt.Errorf("%q is neither secret/NAME nor configmap/NAME", value)
		}
	}
	return sources, nil
}

// EnvFiles returns the paths that were given with --env-file.
func EnvFiles(s *command.Settings[*v1.Function]) []string {
	paths, _ := s.Flags.GetStringArray("env-file") // Every command that edits a function has this flag.
	return paths
}

// envFileChanges returns the change that stores the variables of the --env-file files in the function's Secret.
// Without that flag it returns no change.
func envFileChanges(a *command.App, s *command.Settings[*v1.Function], fn *v1.Function) ([]v1.Change, error) {
	if !s.Flags.Changed("env-file") {
		return nil, nil
	}
	if a.Draft.Enabled() {
		return nil, command.Usagef("--env-file would put secrets in the spec; create a Secret with 'stoke secret create NAME --from-env-file', and use --env-from secret/NAME")
	}
	change, err := deploy.EnvSecretChange(fn, EnvFiles(s))
	return []v1.Change{change}, err
}

// describeValues returns the names of a function's variables, and of the Secrets and ConfigMaps that it reads.
// It never returns their values.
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
