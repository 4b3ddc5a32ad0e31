package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/deployment"
	"github.com/stokefn/stoke/internal/cli/function"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/deploy"
	"github.com/stokefn/stoke/internal/project/filewatch"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/project/remote"
)

// A devLoop deploys a function or a project to the temporary server of stoke dev, now and after each change to its files.
type devLoop struct {
	app       *command.App
	flags     *deployment.Flags
	inspector *inspector
	changes   *filewatch.Watcher
	// path is the function's code, or the project's file.
	path      string
	isProject bool

	// projectName is the name that the project had when it was first read.
	projectName string
	// urls is nil until the first deploy has succeeded.
	urls map[string]string
	// notedChoices are the lines that noteWhatRuns has printed.
	notedChoices []string
	// followed holds the UIDs of the functions whose logs are being printed.
	followed map[types.UID]bool
	logs     sync.WaitGroup
}

// watch starts to watch the files. The caller must close l.changes.
func (l *devLoop) watch() (err error) {
	if l.isProject {
		l.changes, err = filewatch.New(filepath.Dir(l.path), nil)
		return err
	}
	request := l.flags.Request(l.path)
	l.adapt(request)
	l.changes, err = filewatch.New(l.path, slices.Concat(request.EnvFiles, request.OptionalEnvFiles))
	return err
}

// run returns when ctx ends, or after a mistake in the command line.
func (l *devLoop) run(ctx context.Context) error {
	if err := l.app.Connect(ctx); err != nil {
		return err
	}
	defer l.logs.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		err := l.deploy(ctx)
		if errors.As(err, new(project.UsageError)) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			l.app.PrintError(err)
			l.app.Notef("Waiting for %s to change.", l.describeFiles())
		}
		err = l.changes.AwaitChange(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (l *devLoop) describeFiles() string {
	if l.isProject {
		return "a file"
	}
	return l.path
}

func (l *devLoop) deploy(ctx context.Context) error {
	if l.isProject {
		return l.deployProject(ctx)
	}
	request := l.flags.Request(l.path)
	l.adapt(request)
	name, err := request.FunctionName()
	if err != nil {
		return err
	}
	request.Name = name
	result, err := deploy.Function(ctx, l.app.Session().Quiet(), request, false)
	if err != nil {
		return err
	}
	l.noteWhatRuns(result)
	l.attach(ctx, request)
	if l.urls == nil {
		fmt.Fprintln(l.app.Out, result.URLs[name])
		l.announce(ctx, name)
	} else {
		l.app.Notef("Reloaded %s.", name)
	}
	l.urls = result.URLs
	return nil
}

func (l *devLoop) deployProject(ctx context.Context) error {
	request, err := l.readProject()
	if err != nil {
		return err
	}
	result, err := deploy.Project(ctx, l.app.Session().Quiet(), request, false)
	if err != nil {
		return err
	}
	l.noteWhatRuns(result)
	var reloaded []string
	for _, function := range request.Functions {
		l.attach(ctx, function)
		if hasChanged(result.Release, function.Name) {
			reloaded = append(reloaded, function.Name)
		}
	}
	if l.urls == nil || !maps.Equal(l.urls, result.URLs) {
		if err := deployment.PrintURLs(l.app, request, result); err != nil {
			return err
		}
	}
	if l.urls == nil {
		l.announce(ctx, "")
	} else {
		l.app.Session().NoteEffects(result.Release, func(obj v1.ReleasedObject) bool { return obj.Effect == v1.EffectDeleted && deploy.IsNotable(obj) })
		if len(reloaded) > 0 {
			l.app.Notef("Reloaded %s.", strings.Join(reloaded, ", "))
		}
	}
	l.urls = result.URLs
	return nil
}

// hasChanged reports whether a release has changed a function, one of its triggers, or its variables.
func hasChanged(release *v1.Release, function string) bool {
	return slices.ContainsFunc(release.Status.Objects, func(obj v1.ReleasedObject) bool {
		return remote.IsChanged(obj) && (obj.Name == function || obj.Name == deploy.EnvSecretName(function))
	})
}

// readProject reads the project's file again, and watches any code that is outside the project's directory.
func (l *devLoop) readProject() (*deploy.ProjectRequest, error) {
	read, err := deployment.ReadProject(l.path, l.flags.Stage)
	if err != nil {
		return nil, err
	}
	request, err := read.Request()
	if err != nil {
		return nil, err
	}
	// Under a new name, the project could not take over its own functions.
	l.projectName = cmp.Or(l.projectName, request.Name)
	request.Name = l.projectName
	for _, function := range request.Functions {
		l.adapt(function)
		adaptProjectFunction(function, request.Dir)
		relative, _ := filepath.Rel(request.Dir, function.Path) // After an error the path counts as outside.
		if !pack.IsURL(function.Path) && !filepath.IsLocal(relative) {
			if err := l.changes.AddTree(function.Dir()); err != nil {
				return nil, err
			}
		}
	}
	return request, nil
}

// adapt changes a request to suit a developer's machine.
func (l *devLoop) adapt(request *deploy.Request) {
	request.UseInstalled = true
	request.OnCompanions = l.watchCompanions
	if len(request.EnvFiles) == 0 {
		request.OptionalEnvFiles = []string{filepath.Join(request.Dir(), ".env")}
	}
	prepareForDebugging(request, l.inspector.debuggers)
}

// watchCompanions also watches the directories outside a function's own that are packed with it.
func (l *devLoop) watchCompanions(paths []string) {
	for _, path := range paths {
		if err := l.changes.AddTree(path); err != nil {
			l.app.Session().Warnf("cannot watch %s: %v", path, err)
		}
	}
}

// noteWhatRuns says what each function runs, unless an earlier deploy has said the same.
func (l *devLoop) noteWhatRuns(result deploy.Result) {
	for _, line := range result.WhatRuns() {
		if !slices.Contains(l.notedChoices, line) {
			l.notedChoices = append(l.notedChoices, line)
			l.app.Notef("%s", line)
		}
	}
}

// adaptProjectFunction removes what a project's file asks of a real server, and a temporary server cannot give.
// The .env file in the project's directory stands in for the Secrets and ConfigMaps that the function takes variables from.
func adaptProjectFunction(request *deploy.Request, projectDir string) {
	request.Canary = false
	editPackage := request.EditPackage
	request.EditPackage = func(pkg *v1.Package) error {
		err := editPackage(pkg)
		pkg.Spec.BuildEnvFrom = nil
		return err
	}
	if len(request.EnvFiles) == 0 {
		request.OptionalEnvFiles = slices.Insert(request.OptionalEnvFiles, 0, filepath.Join(projectDir, ".env"))
	}
	editFunction := request.EditFunction
	request.EditFunction = func(fn *v1.Function) error {
		err := editFunction(fn)
		for _, from := range fn.Spec.EnvFrom {
			if from.SecretRef != nil {
				from.SecretRef.Optional = new(true)
			}
			if from.ConfigMapRef != nil {
				from.ConfigMapRef.Optional = new(true)
			}
		}
		return err
	}
	editRoute := request.EditRoute
	request.EditRoute = func(route *v1.HTTPTrigger) error {
		err := editRoute(route)
		route.Spec.Host = ""
		return err
	}
}

// announce tells the user how to reach the server. function is empty for a project.
func (l *devLoop) announce(ctx context.Context, function string) {
	printConsoleLink(ctx, l.app, function)
	l.app.Notef("Watching for changes. Press Ctrl-C to stop. Other commands reach this server with --data-dir %s", l.app.DataDir)
}

// attach connects a function that has just been deployed to its debugger address, and starts to print its log.
func (l *devLoop) attach(ctx context.Context, request *deploy.Request) {
	l.inspector.attach(ctx, request.Name, request.Path)
	fn, err := l.app.Client.Functions(l.app.Namespace).Get(ctx, request.Name)
	if err == nil && !l.followed[fn.UID] {
		l.followed[fn.UID] = true
		l.logs.Go(func() { l.followLog(ctx, fn.Name) })
	}
}

// followLog prints a function's log to stderr until ctx ends. In a project, each line begins with the function's name.
func (l *devLoop) followLog(ctx context.Context, name string) {
	toStderr := *l.app
	toStderr.Out = l.app.ErrOut
	for entry, err := range l.app.Client.Logs(ctx, l.app.Namespace, name, client.LogOptions{Follow: true, Tail: new(1000)}) {
		if err != nil || l.inspector.debuggers.HidesLogLine(entry.Message) {
			continue
		}
		if l.isProject {
			entry.Message = name + ": " + entry.Message
		}
		function.PrintLogEntry(&toStderr, entry, false)
	}
}
