package launch

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/runtimes/shellwords"
)

// This file decides whether a warm Node.js runtime can do what a project's start command does.

// fromStartScript runs the start script. A --style shows that the user wants a handler, and not a server.
func (p *project) fromStartScript() (*Choice, error) {
	if p.Style != "" {
		return nil, nil
	}
	pkg, err := codebase.ReadNodePackage(p.dir)
	if err != nil || pkg.Scripts["start"] == "" {
		return nil, err
	}
	return p.fromNodeCommand("npm run " + pkg.StartScriptName())
}

// fromStartScriptFile is like fromStartScript, but finds only a script that a warm runtime loads.
func (p *project) fromStartScriptFile() (*Choice, error) {
	choice, err := p.fromStartScript()
	if choice == nil || choice.Command != "" {
		return nil, err
	}
	return choice, nil
}

// fromNodeCommand loads the script of a command such as "node server.js" in a warm runtime. Any other command runs as it is.
func (p *project) fromNodeCommand(command string) (*Choice, error) {
	pkg, err := codebase.ReadNodePackage(p.dir)
	if err != nil {
		return nil, err
	}
	command = expandScripts(command, pkg.Scripts)
	choice := commandChoice(command)
	choice.Variables = map[string]string{}

	var simple shellwords.Simple
	if usesVariables := strings.ContainsAny(command, "$`"); !usesVariables {
		simple, _ = shellwords.Split(command, nil) // A command that needs a shell has no arguments here.
	}
	if script := p.plainScript(simple.Args, pkg); script != "" {
		choice, err = p.scriptChoice(script)
		if err != nil {
			return nil, err
		}
		choice.IsMain = true
		choice.Variables = simple.Variables
	}
	// A package manager would set these.
	choice.Variables["npm_package_name"] = pkg.Name
	choice.Variables["npm_package_version"] = pkg.Version
	return choice, nil
}

var (
	// scriptCall matches a command that only runs a script of package.json, and captures the script's name.
	scriptCall = regexp.MustCompile(`^(?:npm|pnpm|yarn)(?: run| run-script)? ([\w:.-]+)$`)
	// buildStep matches a call of the build script at the start of a command. The build has run already, and the code is now read-only.
	buildStep = regexp.MustCompile(`^(?:npm|pnpm|yarn)(?: run)? build\s*&&\s*`)
)

// expandScripts replaces a call of a script in package.json with the script's own command, so that no package manager has to start.
func expandScripts(command string, scripts map[string]string) string {
	const maxDepth = 5
	for range maxDepth {
		match := scriptCall.FindStringSubmatch(command)
		if match == nil || scripts[match[1]] == "" {
			break
		}
		command = strings.TrimSpace(scripts[match[1]])
		if before := scripts["pre"+match[1]]; before != "" {
			command = before + " && " + command
		}
		command = buildStep.ReplaceAllString(command, "")
	}
	return command
}

// scriptRunners are the programs that only run a script, when they are given nothing else.
var scriptRunners = []string{"node", "nodemon", "tsx"}

// needsOwnProcess matches a script that a warm runtime cannot serve, because the script's server is not one of Node's HTTP servers in this process.
var needsOwnProcess = regexp.MustCompile(`["'](?:node:)?(?:cluster|http2|throng|uWebSockets\.js)["']|net\.createServer|import\.meta\.main`)

// plainScript returns the script of a command line that does nothing but run it, or "".
func (p *project) plainScript(args []string, pkg *codebase.NodePackage) string {
	if len(args) != 2 || !slices.Contains(scriptRunners, args[0]) {
		return ""
	}
	script := p.findScript(args[1])
	if args[1] == "." {
		script = cmp.Or(p.mainScript(pkg), script)
	}
	// The build leaves a project's TypeScript to tsx if only tsx can load it.
	isCompiled := codebase.CompiledName(p.dir, script) != "" || codebase.IsFile(p.dir, script+codebase.CompileErrorExtension)
	if codebase.IsTypeScript(script) && !isCompiled {
		return ""
	}
	if script == "" || needsOwnProcess.MatchString(p.scriptText(script)) {
		return ""
	}
	return script
}
