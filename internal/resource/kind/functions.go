package kind

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
)

// IsContainer reports whether a function is an image of its own, with no
// environment and no package.
func IsContainer(spec *v1.FunctionSpec) bool {
	return spec.InvokeStrategy.ExecutionStrategy.ExecutorType == v1.ExecutorContainer
}

// EnvironmentOf names a version's environment. That of a container function
// has only a namespace.
func EnvironmentOf(version *v1.FunctionVersion) types.NamespacedName {
	key := types.NamespacedName{Namespace: version.Namespace}
	if spec := &version.Spec.Snapshot; !IsContainer(spec) {
		key.Name = spec.Environment.Name
	}
	return key
}

// BlankEnvironment returns one with nothing but defaults, to stand in where there is none.
func BlankEnvironment(key types.NamespacedName) *v1.Environment {
	env := &v1.Environment{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	env.Default()
	return env
}

// Literals returns the variables whose values are given outright.
func Literals(env []corev1.EnvVar) map[string]string {
	variables := map[string]string{}
	for _, v := range env {
		if v.ValueFrom == nil {
			variables[v.Name] = v.Value
		}
	}
	return variables
}

// HasValueFrom reports whether any variable takes its value from elsewhere.
func HasValueFrom(env []corev1.EnvVar) bool {
	return slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil })
}
