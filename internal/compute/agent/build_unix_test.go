//go:build unix

package agent

import (
	"testing"

	"github.com/stokefn/stoke/runtimes"
)

func TestEveryRuntimeWithAManifestHasARecipe(t *testing.T) {
	for _, runtime := range runtimes.All {
		if len(runtime.Manifests) > 0 && recipes[runtime.Name] == nil {
			t.Errorf("runtime %s has no recipe", runtime.Name)
		}
	}
}
