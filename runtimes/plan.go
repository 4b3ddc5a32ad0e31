package runtimes

// A Plan tells a built-in runtime what to run. The fetcher chooses the plan, and sends it with the load request.
// Its paths are relative to the project's directory, which is the load request's filepath.
type Plan struct {
	// Root is the top of the code. It is above the project's directory if the project is a member of a workspace.
	Root string `json:"root,omitempty"`

	// Files are the scripts or programs to load, or the dotted names of Python modules. The runtime uses the first that has something to serve.
	// The list is empty if the code is a single file.
	Files []string `json:"files,omitempty"`
	// Export names what to call in the file. If it is empty, the runtime's default applies.
	Export string `json:"export,omitempty"`
	// ExportIsOptional lets the runtime use its default if the file has no such export.
	ExportIsOptional bool `json:"exportIsOptional,omitempty"`
	// IsMain runs the file as a main program, which is expected to listen on a port.
	IsMain bool `json:"isMain,omitempty"`
	// Style is how the handler is called. If it is empty, the runtime tells the style from the exports.
	Style string `json:"style,omitempty"`
	// UsesSourceMaps is set if the file was compiled from TypeScript.
	UsesSourceMaps bool `json:"usesSourceMaps,omitempty"`
	// Precompiled is the file in which the build has left the code cache and the resolved requests of Node.js modules.
	Precompiled string `json:"precompiled,omitempty"`

	// Command is a shell command that starts an HTTP server. The agent runs it, and relays requests to it.
	Command string `json:"command,omitempty"`
	// RequiredProgram is set if the plan has both a Command and Files. The runtime loads Files if this program is not installed.
	RequiredProgram string `json:"requiredProgram,omitempty"`
	// Static is a directory whose files the agent serves. Fallback is the file in it that answers for a missing page.
	Static   string `json:"static,omitempty"`
	Fallback string `json:"fallback,omitempty"`

	// Interpreter is the absolute path of the interpreter that must run the code, if that is not the runtime's own interpreter.
	Interpreter string `json:"interpreter,omitempty"`
	// Path lists the directories to put first on PATH.
	Path []string `json:"path,omitempty"`
	// SitePackages is the directory of a Python project's dependencies.
	SitePackages string `json:"sitePackages,omitempty"`
	// Home is the directory of the files that the build left in its HOME. HomeLinks lists the entries below it
	// that the instance's own HOME gets links to.
	Home      string   `json:"home,omitempty"`
	HomeLinks []string `json:"homeLinks,omitempty"`
}

// NeedsAgent reports whether the agent may have to serve the plan, in place of an interpreter.
func (p *Plan) NeedsAgent() bool { return p.Command != "" || p.Static != "" }

// ListenersVariable is the environment variable that names a file in which the server lists the ports that an instance listens on.
// Each line has the port that the program asked for, a space, and the HOST:PORT that it really got.
// The variable is set only for a command in a sandbox that has a firewall.
const ListenersVariable = "STOKE_LISTENERS"
