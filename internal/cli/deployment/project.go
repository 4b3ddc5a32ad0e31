package deployment

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stokefn/stoke/internal/project/deploy"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/project/projectfile"
)

// This file turns the functions of stoke.yaml into deploy requests. It gives each key's value to the flag of the same name,
// so a key means exactly what the flag means.

const pathKey = "path"

// flagForKey lists the keys whose flags have other names. In a file, env is the natural name for the variables.
var flagForKey = map[string]string{"env": "env-var", "environment": "env"}

// mapKeys lists the keys whose flags take KEY=VALUE.
var mapKeys = []string{"env", "build-env", "labels", "annotation"}

// newFunctionFlags returns the flags that describe one function.
func newFunctionFlags() *Flags {
	f := addFunctionFlags(&cobra.Command{})
	f.addCanaryFlags()
	return f
}

// ProjectKeys returns the keys that a function may have in stoke.yaml.
func ProjectKeys() []projectfile.Key {
	keys := []projectfile.Key{{Name: pathKey, Description: "the file or directory of the function's code, relative to this file"}}
	newFunctionFlags().flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name == "name" {
			return
		}
		key := projectfile.Key{Name: flag.Name}
		for keyName, flagName := range flagForKey {
			if flagName == flag.Name {
				key.Name = keyName
			}
		}
		_, key.Description = pflag.UnquoteUsage(flag)
		switch valueType := flag.Value.Type(); {
		case slices.Contains(mapKeys, key.Name):
			key.Type = projectfile.Map
		case valueType == "stringArray":
			key.Type = projectfile.List
		case valueType == "bool":
			key.Type = projectfile.Switch
		case strings.Contains(valueType, "int"):
			key.Type = projectfile.Number
		}
		keys = append(keys, key)
	})
	return keys
}

// ProjectSchema returns the JSON Schema of stoke.yaml.
func ProjectSchema() []byte { return projectfile.Schema(ProjectKeys()) }

// A Project is a project's file, and the stage that a command has chosen.
type Project struct {
	*projectfile.File
	// Stage is nil if no stage was chosen.
	Stage *projectfile.Stage
}

// ReadProject reads a project's file. stage may be empty.
func ReadProject(path, stage string) (Project, error) {
	file, err := projectfile.Read(path, ProjectKeys())
	if err != nil || stage == "" {
		return Project{File: file}, err
	}
	chosen, err := file.Stage(stage)
	return Project{File: file, Stage: chosen}, err
}

// Request returns the request that deploys the project in its stage. It reports the mistakes in every function.
func (p Project) Request() (*deploy.ProjectRequest, error) {
	request := &deploy.ProjectRequest{Name: p.Name, Dir: p.Dir(), LeftOut: p.filesToLeaveOut()}
	if p.Stage != nil {
		request.Stage = p.Stage.Name
	}
	var errs []error
	for _, function := range p.Functions {
		functionRequest, err := p.checkedRequest(function.In(p.Stage))
		request.Functions = append(request.Functions, functionRequest)
		errs = append(errs, err)
	}
	return request, errors.Join(errs...)
}

// filesToLeaveOut returns the project's own files, and the .env files of every stage. One stage's secrets must not reach another's code.
func (p Project) filesToLeaveOut() []string {
	paths := []string{p.Path, filepath.Join(p.Dir(), projectfile.SchemaFile)}
	for _, function := range p.Functions {
		variants := []projectfile.Function{function}
		for _, stage := range p.Stages {
			variants = append(variants, stage.Override(function.Name))
		}
		for _, variant := range variants {
			envFiles, _ := variant.Setting("env-file")
			for _, path := range envFiles.Values {
				paths = append(paths, p.resolve(path))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// resolve returns a path from the project's file as a path from the working directory.
func (p Project) resolve(path string) string {
	if filepath.IsAbs(path) || pack.IsURL(path) {
		return path
	}
	return filepath.Join(p.Dir(), path)
}

// checkedRequest returns the request for a function. If its settings are invalid, the error names the line of the setting at fault.
func (p Project) checkedRequest(function projectfile.Function) (*deploy.Request, error) {
	request, err := p.newRequest(function)
	if err == nil {
		return request, nil
	}
	// The setting at fault is the one without which the error is gone, or is another error.
	position := function.Position
	for i, setting := range function.Settings {
		reduced := function
		reduced.Settings = slices.Delete(slices.Clone(function.Settings), i, i+1)
		if _, otherErr := p.newRequest(reduced); otherErr == nil || otherErr.Error() != err.Error() {
			position = setting.Position
		}
	}
	if p.Stage != nil && strings.Contains(err.Error(), fmt.Sprintf("%q", strings.ToLower(p.Stage.Host))) && p.Stage.Host != "" {
		position = p.Stage.HostPosition
	}
	return nil, fmt.Errorf("%s: %s", position, strings.TrimPrefix(err.Error(), "--"))
}

func (p Project) newRequest(function projectfile.Function) (*deploy.Request, error) {
	f := newFunctionFlags()
	f.name = function.Name
	path := ""
	for _, setting := range function.Settings {
		if setting.Key.Name == pathKey {
			path = p.resolve(setting.Values[0])
		} else if err := p.setFlag(f.flags, setting); err != nil {
			return nil, err
		}
	}
	if err := p.chooseRoute(f, function); err != nil {
		return nil, err
	}
	if err := f.check(); err != nil {
		return nil, errors.New(strings.ReplaceAll(strings.ReplaceAll(err.Error(), "--", ""), "flags", "keys"))
	}
	request := f.Request(path)
	request.Position = function.PositionOf
	return request, deploy.CheckSettings(request)
}

// otherRoutersSyntax matches a whole URL, and paths such as /users/:id and /users/*. A route would take those as plain text.
var otherRoutersSyntax = regexp.MustCompile(`^https?://|^[^{]*/[:*]`)

func (p Project) setFlag(flags *pflag.FlagSet, setting projectfile.Setting) error {
	name := setting.Key.Name
	values := setting.Values
	if len(values) == 0 && setting.Key.Type == projectfile.List && name != "env-file" {
		values = []string{""} // This is how a flag says that its list is empty.
	}
	if renamed, isRenamed := flagForKey[name]; isRenamed {
		name = renamed
	}
	for _, value := range values {
		if name == "env-file" {
			value = p.resolve(value)
		}
		if (name == "url" || name == "prefix") && otherRoutersSyntax.MatchString(value) {
			return fmt.Errorf("%s cannot be %q; write a path such as /users, which also matches the paths below it, or /users/{id}", name, value)
		}
		if err := flags.Set(name, value); err != nil {
			return fmt.Errorf("%s cannot be %q: %w", setting.Key.Name, value, errors.Unwrap(err))
		}
	}
	return nil
}

// chooseRoute decides whether a function has a route, and gives that route the stage's host.
func (p Project) chooseRoute(f *Flags, function projectfile.Function) error {
	hasPath := f.flags.Changed("url") || f.flags.Changed("prefix")
	if (f.cron != "" || f.topic != "") && !hasPath && !f.flags.Changed("no-route") {
		if f.route.AnyGiven() {
			return errors.New("a function with a topic or a cron has no route unless it has a url; add a url, or remove the keys that describe a route")
		}
		return f.flags.Set("no-route", "true")
	}
	// A stage's host replaces the host in the function itself, so that staging never claims the host of production.
	_, stageSetsHost := p.Stage.Override(function.Name).Setting("host")
	if f.noRoute || p.Stage == nil || p.Stage.Host == "" || stageSetsHost {
		return nil
	}
	return f.flags.Set("host", p.Stage.Host)
}
