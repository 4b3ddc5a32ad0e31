package runtimes

import (
	"embed"
	"fmt"
)

//go:embed go/host/*.go go/pluginhost/*.go
var goSources embed.FS

var golang = &Runtime{
	Name:           "go",
	Sources:        goSources,
	Tool:           "go",
	Locate:         []string{"list", "-f", "{{context.GOROOT}}/bin/go\n{{context.GOROOT}}", "unsafe"},
	Compiled:       true,
	LoadsGoPlugins: true,
	Markers:        []string{"go.mod", "go.work"},
	Extensions:     []string{".go"},
	Hints:          []string{".so"},
	Manifests:      []string{"go.mod", "go.work", "*.go"},
	MainFile:       "main.go",
	RequestsPerPod: 100,
	Memory:         &MemorySetting{Variable: "GOMEMLIMIT", Value: goMemoryLimit},
}

// goMemoryLimit leaves an eighth of the limit for memory that Go's collector does not count.
func goMemoryLimit(limit int64) string {
	return fmt.Sprint(limit - limit/8)
}
