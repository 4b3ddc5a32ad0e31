//go:build unix

package agent

import (
	"testing"

	"github.com/stokefn/stoke/runtimes"
)

func TestEveryRuntimeThatStartsAsTheAgentHasALoader(t *testing.T) {
	for _, runtime := range runtimes.All {
		if !runtime.Interpreted && loaders[runtime.Name] == nil {
			t.Errorf("add runtime %s to loaders in load_unix.go", runtime.Name)
		}
	}
}
