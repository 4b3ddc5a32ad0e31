package builder

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/runtimes"
)

// EnsureEnvironment returns the environment with this key. If the environment does not exist but has
// the name of a built-in runtime, EnsureEnvironment creates it. For any other missing environment it returns nil.
func EnsureEnvironment(ctx context.Context, view *store.View, key store.Key) (*v1.Environment, error) {
	if env := view.Environments.Get(key); env != nil {
		return env, nil
	}
	builtIn := runtimes.Named(key.Name)
	if builtIn == nil {
		return nil, nil
	}
	env := &v1.Environment{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   key.Namespace,
			Name:        key.Name,
			Annotations: map[string]string{kind.AutomaticAnnotation: "true"},
		},
		Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Image: builtIn.Image()}},
	}
	env.Default()
	return store.Write(ctx, view, store.Store.Create, env)
}
