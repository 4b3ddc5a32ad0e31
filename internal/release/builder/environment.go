package builder

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/runtimes"
)

// Environment returns one, or nil. A built-in one is created when it is first named.
func Environment(ctx context.Context, view *store.View, key store.Key) (*v1.Environment, error) {
	env, builtIn := view.Environments.Get(key), runtimes.Named(key.Name)
	if env != nil || builtIn == nil {
		return env, nil
	}
	env = &v1.Environment{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Annotations: map[string]string{kind.AutomaticAnnotation: "true"}},
		Spec:       v1.EnvironmentSpec{Runtime: v1.Runtime{Image: builtIn.Image()}},
	}
	env.Default()
	return store.Write(ctx, view, store.Store.Create, env)
}
