package launch

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file has the rules that find a Python module. A plan lists modules by their dotted names.

// splitPythonEntry splits an entry point of the form MODULE.NAME, MODULE:NAME, NAME or FILE.py.
func splitPythonEntry(entry string) (module, name string) {
	if strings.HasSuffix(entry, ".py") {
		entry = strings.TrimSuffix(entry, "py")
	}
	dotted := strings.NewReplacer("/", ".", ":", ".").Replace(strings.TrimPrefix(entry, "./"))
	dot := strings.LastIndex(dotted, ".")
	return dotted[:max(dot, 0)], dotted[dot+1:]
}

func (p *project) fromPythonEntryPoint() (choice *Choice, err error) {
	if p.Entry == "" {
		return nil, nil
	}
	module, name := splitPythonEntry(p.Entry)
	choice = fileChoice(module)
	if module == "" {
		choice, err = p.firstMatch([]rule{{find: (*project).fromPythonFileNames}})
		if err != nil {
			return nil, err
		}
	}
	choice.Export = name
	return choice, nil
}

// appServerCommand matches a command that serves one app with gunicorn or uvicorn. It captures the server, and the app as MODULE:NAME.
var appServerCommand = regexp.MustCompile(`^(gunicorn|uvicorn)\s(?:[^&|;]*\s)?["']?([A-Za-z_][\w.]*:[A-Za-z_]\w*(?:\(\))?)["']?(?:\s[^&|;]*)?$`)

// toolRun matches the start of a command that only activates the project's virtual environment. It captures a script that follows.
var toolRun = regexp.MustCompile(`^(?:uv|poetry|pipenv|pdm) run (?:--(?:frozen|locked|no-sync|no-dev|active)? )*(\S+\.py\b)?`)

// withoutToolRun removes a prefix such as "uv run". The environment is active already, and the tool would try to write to it.
func withoutToolRun(command string) string {
	match := toolRun.FindStringSubmatch(command)
	if match == nil {
		return command
	}
	rest := command[len(match[0]):]
	switch script := match[1]; {
	case script != "":
		return "python " + script + rest
	case strings.HasPrefix(rest, "-"):
		return command // The tool has an option that does more than activate.
	}
	return rest
}

// appOption matches the options of gunicorn and uvicorn that change which app is served, or what the app sees.
var appOption = regexp.MustCompile(`\s(?:--factory|--chdir|--app-dir|--pythonpath|--root-path|--env|--config|-c|-e)\b`)

// fromPythonCommand runs a command as it is. If the command's server is not installed, the runtime serves the app that the command names.
func (p *project) fromPythonCommand(command string) *Choice {
	command = withoutToolRun(command)
	choice := commandChoice(command)
	needsItsServer := appOption.MatchString(command) || p.hasFile("gunicorn.conf.py")
	if match := appServerCommand.FindStringSubmatch(command); match != nil && !needsItsServer {
		module, name := splitPythonEntry(match[2])
		choice.RequiredProgram = match[1]
		choice.Files = []string{module}
		choice.Export = name
	}
	return choice
}

// conventionalModules are tried in this order. wsgi.py and asgi.py come before app.py, because they may wrap its app in middleware.
var conventionalModules = []string{"main.py", "wsgi.py", "asgi.py", "app.py", "app/main.py", "app/__init__.py", "lambda_function.py"}

// commandScripts are never entry points, because their main is a command-line program.
var commandScripts = []string{"manage.py", "setup.py", "conftest.py", "gunicorn.conf.py"}

// fromPythonFileNames lists the modules that may have a function or an app. The runtime uses the first that does.
func (p *project) fromPythonFileNames() (*Choice, error) {
	isInstalled := p.installedNames()
	scripts := slices.DeleteFunc(p.topFiles(), func(name string) bool {
		return path.Ext(name) != ".py" || name[0] == '_' || isInstalled[name] || slices.Contains(commandScripts, name)
	})
	files := slices.DeleteFunc(slices.Clone(conventionalModules), func(name string) bool {
		top, _, _ := strings.Cut(name, "/")
		return isInstalled[top] || !p.hasFile(name)
	})
	django, err := onlyCandidate(p.djangoModules(isInstalled))
	if err != nil && len(files) == 0 {
		return nil, err
	}
	if django != "" {
		files = append(files, django)
	}
	if len(files) == 0 {
		only, err := onlyCandidate(p.lessUsualModules(scripts))
		if only == "" {
			return nil, err
		}
		files = []string{only}
	}
	if len(scripts) == 1 && !slices.Contains(files, scripts[0]) {
		files = append(files, scripts[0])
	}

	choice := &Choice{Description: files[0]}
	for _, file := range files {
		choice.Files = append(choice.Files, p.moduleName(file))
	}
	return choice, nil
}

// djangoModules returns the wsgi.py, or else the asgi.py, of each directory that looks like a Django project.
func (p *project) djangoModules(isInstalled map[string]bool) []string {
	entries, _ := os.ReadDir(p.dir) // A directory that cannot be listed has no candidates.
	var modules []string
	for _, entry := range entries {
		dir := entry.Name()
		if !entry.IsDir() || isInstalled[dir] {
			continue
		}
		module := p.firstFile(dir, "wsgi.py", "asgi.py")
		if module != "" && (p.firstFile(dir, "settings.py", "urls.py") != "" || codebase.IsDir(p.dir, dir+"/settings")) {
			modules = append(modules, module)
		}
	}
	return modules
}

// lessUsualModules returns the candidates of a project that has no conventional module at its top:
// its server.py and handler.py if it has them and otherwise all its scripts, and the conventional modules below src.
func (p *project) lessUsualModules(scripts []string) []string {
	candidates := slices.DeleteFunc([]string{"server.py", "handler.py"}, func(name string) bool { return !slices.Contains(scripts, name) })
	if len(candidates) == 0 {
		candidates = slices.Clone(scripts)
	}
	dirs := []string{"src"}
	entries, _ := os.ReadDir(filepath.Join(p.dir, "src")) // The directory is optional.
	for _, entry := range entries {
		dirs = append(dirs, "src/"+entry.Name())
	}
	for _, dir := range dirs {
		if module := p.firstFile(dir, "main.py", "wsgi.py", "asgi.py", "app.py"); module != "" {
			candidates = append(candidates, module)
		}
	}
	return candidates
}

// firstFile returns the path of the first of some files that a directory of the project has, or "".
func (p *project) firstFile(dir string, names ...string) string {
	for _, name := range names {
		if file := path.Join(dir, name); p.hasFile(file) {
			return file
		}
	}
	return ""
}

// moduleName returns the dotted name of a file. A src directory that is not a package is on sys.path itself.
func (p *project) moduleName(file string) string {
	if !p.hasFile("src/__init__.py") {
		file = strings.TrimPrefix(file, "src/")
	}
	name := strings.TrimSuffix(strings.TrimSuffix(file, ".py"), "/__init__")
	return strings.ReplaceAll(name, "/", ".")
}

// installedNames returns the top-level files and directories that pip has installed beside the code, as Fission's builder does.
func (p *project) installedNames() map[string]bool {
	names := map[string]bool{}
	entries, _ := os.ReadDir(p.dir) // A directory that cannot be listed has no candidates.
	// The server reads these files for each load, so the work has a limit.
	bytesLeft := 32 << 20
	for _, entry := range entries {
		if path.Ext(entry.Name()) != ".dist-info" || bytesLeft < 0 {
			continue
		}
		origin, _ := codebase.ReadText(p.dir, entry.Name()+"/direct_url.json")
		record, _ := codebase.ReadText(p.dir, entry.Name()+"/RECORD")
		bytesLeft -= len(origin) + len(record)
		// pip marks the user's own project, which came from a directory, with "dir_info".
		if strings.Contains(origin, `"dir_info"`) {
			continue
		}
		for line := range strings.Lines(record) {
			names[line[:max(0, strings.IndexAny(line, ",/"))]] = true
		}
	}
	return names
}
