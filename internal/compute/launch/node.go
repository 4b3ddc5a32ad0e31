package launch

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file has the rules that find a Node.js script.

// scriptExtensions are in order of preference.
var scriptExtensions = []string{".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".tsx"}

func hasScriptExtension(name string) bool {
	return slices.Contains(scriptExtensions, strings.ToLower(path.Ext(name)))
}

// nodeExportInFile returns the export that an entry point selects in code that is a single file.
// The entry point may instead be the file's name, with or without its extension, which selects the default export.
func nodeExportInFile(entry string) (export string, isOptional bool) {
	if hasScriptExtension(entry) {
		return "", false
	}
	return entry[strings.LastIndex(entry, ".")+1:], !strings.Contains(entry, ".")
}

// fromNodeEntryPoint tries the entry point as FILE, then as FILE.EXPORT, and then as an export of the main script.
func (p *project) fromNodeEntryPoint() (*Choice, error) {
	if p.Entry == "" {
		return nil, nil
	}
	if script := p.findScript(p.Entry); script != "" {
		return p.scriptChoice(script)
	}

	var choice *Choice
	var err error
	dot := strings.LastIndex(p.Entry, ".")
	switch {
	case dot > 0 && p.findScript(p.Entry[:dot]) != "":
		choice, err = p.scriptChoice(p.findScript(p.Entry[:dot]))
	case dot < 0 && !strings.Contains(p.Entry, "/"):
		choice, err = p.firstMatch([]rule{{find: (*project).fromPackageMain}, {find: (*project).fromStartScriptFile}, {find: (*project).fromNodeFileNames}})
	default:
		err = fmt.Errorf("the entry point %q names no script in the package, as FILE or as FILE.EXPORT", p.Entry)
	}
	if err != nil {
		return nil, err
	}
	choice.Export = p.Entry[dot+1:]
	choice.IsMain = false
	choice.Reason = ""
	return choice, nil
}

func (p *project) fromPackageMain() (*Choice, error) {
	pkg, err := codebase.ReadNodePackage(p.dir)
	if err != nil {
		return nil, err
	}
	script := p.mainScript(pkg)
	if script == "" {
		return nil, nil
	}
	return p.scriptChoice(script)
}

// mainScript returns the script that a package's main field names, or "". npm init writes that field whether or not its file exists.
func (p *project) mainScript(pkg *codebase.NodePackage) string {
	if pkg.Main == "" {
		return ""
	}
	return p.findScript(pkg.Main)
}

// serverNames are the conventional names of a script, apart from index and main. None is preferred to another.
var serverNames = []string{"server", "app", "handler"}

// toolSettings matches the names of scripts that tools read, and that are never a server.
var toolSettings = regexp.MustCompile(`(?i)\.(config|test|spec|d)\.|\.[cm]?tsx?\.[cm]js$`)

// fromNodeFileNames prefers a conventional name at the top of the project.
// After that, the top's other scripts and the conventional script in dist, build or src are all candidates.
func (p *project) fromNodeFileNames() (*Choice, error) {
	candidates := p.conventionalScripts(".")
	if len(candidates) == 0 {
		for _, dir := range []string{"dist", "build", "src"} {
			if len(candidates) == 0 {
				candidates = p.conventionalScripts(dir)
			}
		}
		for _, name := range p.topFiles() {
			if hasScriptExtension(name) && !toolSettings.MatchString(name) {
				candidates = append(candidates, name)
			}
		}
	}
	script, err := onlyCandidate(candidates)
	if script == "" {
		return nil, err
	}
	return p.scriptChoice(script)
}

// conventionalScripts returns a directory's index script, or else its main script, or else all its scripts that have one of serverNames.
func (p *project) conventionalScripts(dir string) []string {
	for _, names := range [][]string{{"index"}, {"main"}, serverNames} {
		var scripts []string
		for _, name := range names {
			if script := p.findScript(path.Join(dir, name)); script != "" {
				scripts = append(scripts, script)
			}
		}
		if len(scripts) > 0 {
			return scripts
		}
	}
	return nil
}

// findScript returns the script that a name refers to, or "". The name may lack its extension, or may name a directory that has an index script.
func (p *project) findScript(name string) string {
	var candidates []string
	if hasScriptExtension(name) {
		candidates = append(candidates, name)
	}
	for _, extension := range scriptExtensions {
		candidates = append(candidates, name+extension, path.Join(name, "index"+extension))
	}
	if strings.Contains(name, "/") && path.Ext(name) == "" {
		candidates = append(candidates, name) // This is a script with no extension, such as bin/www.
	}
	if i := slices.IndexFunc(candidates, p.hasFile); i >= 0 {
		return path.Clean(candidates[i])
	}
	return ""
}

// A script that matches both of these starts a server only if it is the main module.
var (
	checksForMain = regexp.MustCompile(`require\.main|module\.parent|process\.argv\[1\]`)
	startsServer  = regexp.MustCompile(`\b(?:listen|start|startServer|serve|bootstrap)\(`)
)

// maxScannedScript is the size of the largest script whose text is searched. A larger script is a bundle, whose libraries would mislead the search.
const maxScannedScript = 64 << 10

// scriptText returns the text of a script for a search, or "" if the script is too large.
func (p *project) scriptText(script string) string {
	text, _ := codebase.ReadText(p.dir, script) // The runtime reports a script that cannot be read.
	if len(text) > maxScannedScript {
		return ""
	}
	return text
}

// scriptChoice returns the choice to load a script in a warm runtime.
func (p *project) scriptChoice(script string) (*Choice, error) {
	choice := fileChoice(script)
	text := p.scriptText(script)
	choice.IsMain = checksForMain.MatchString(text) && startsServer.MatchString(text)
	if !codebase.IsTypeScript(script) {
		return choice, nil
	}
	compiled := codebase.CompiledName(p.dir, script)
	if problem, _ := codebase.ReadText(p.dir, script+codebase.CompileErrorExtension); compiled == "" && problem != "" {
		return nil, errors.New(problem)
	}
	if compiled == "" {
		return nil, fmt.Errorf("%s is TypeScript, and no build has compiled it; deploy it without --no-build and --buildcmd", script)
	}
	choice.Files = []string{compiled}
	choice.UsesSourceMaps = true
	return choice, nil
}
