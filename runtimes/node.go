package runtimes

import (
	"embed"
	"fmt"
)

//go:embed node/*.js node/forms/*.js node/sdk/*.js node/workflow/*.js node/precompile/main.mjs node/package.json
var nodeSources embed.FS

var node = &Runtime{
	Name:             "node",
	Sources:          nodeSources,
	Tool:             "node",
	Locate:           []string{"-p", "process.execPath"},
	InterpreterNames: []string{"node", "node[1-9][0-9]", "node-[1-9][0-9]"},
	ManagedInterpreters: []string{
		"$NVM_DIR/versions/node/*/bin/node",
		"$HOME/.nvm/versions/node/*/bin/node",
		"$HOME/.local/share/fnm/node-versions/*/installation/bin/node",
		"$HOME/.volta/tools/image/node/*/bin/node",
		"$HOME/.nodenv/versions/*/bin/node",
		"$HOME/.asdf/installs/nodejs/*/bin/node",
		"$HOME/.local/share/mise/installs/node/*/bin/node",
		"/usr/local/n/versions/node/*/bin/node",
	},
	PackageManagers: []string{"pnpm", "yarn"},
	Interpreted:     true,
	Markers:         []string{"package.json"},
	Extensions:      []string{".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".tsx"},
	Manifests:       []string{"package.json"},
	MainFile:        "index.js",
	RequestsPerPod:  100,
	Debugger:        &Debugger{Protocol: InspectorProtocol, Port: 9229},
	Memory: &MemorySetting{
		Variable:  "NODE_OPTIONS",
		Value:     nodeHeapOptions,
		AtStart:   true,
		Exhausted: "JavaScript heap out of memory",
	},
}

// nodeHeapOptions sizes V8's heap for a memory limit. The young generation takes three semi-spaces.
// The memory that the two generations leave is for Node itself and for buffers.
func nodeHeapOptions(limit int64) string {
	const nodeItself, minOldSpace, maxSemiSpace = 16, 16, 16 // MiB
	mebibytes := limit >> 20
	semiSpace := min(max(mebibytes/32, 1), maxSemiSpace)
	oldSpace := max(mebibytes-mebibytes/8-3*semiSpace-nodeItself, minOldSpace)
	return fmt.Sprintf("--max-old-space-size=%d --max-semi-space-size=%d", oldSpace, semiSpace)
}
