package fetcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/compute/launch"
	"github.com/stokefn/stoke/internal/storage/archive"
)

// This file sends a runtime its load request. Stoke's own runtimes add two answers to Fission's protocol:
//
//   - 428 means that the runtime needs a plan. The body is the runtime's name.
//     An image that is derived from a built-in image answers so, because Stoke does not know what such an image holds.
//   - 307 means that the runtime is replacing itself with another program, which needs the request again.
//     That program is another interpreter, the same interpreter with the function's start-up variables, or the agent.

// maxReplacements is how often a runtime may replace itself: once with another interpreter, and once with the agent.
const maxReplacements = 2

// A load is the loading of one function into one runtime.
type load struct {
	*Fetcher
	LoadRequest
	// cachedPath is where the fetcher can read the code. runtimePath is where the runtime finds it.
	cachedPath, runtimePath string
	// folder is the subdirectory that holds all of the code, or "".
	folder string
	// choice is nil unless the runtime is Stoke's.
	choice *launch.Choice
}

func (l *load) run(ctx context.Context) (Report, error) {
	if err := l.place(); err != nil {
		return Report{}, err
	}
	if l.Runtime != "" {
		return l.loadWithPlan(ctx)
	}

	needsBuiltInRuntime := l.Command != "" || l.Static != "" || l.Style != ""
	answer, err := l.specialize(ctx)
	switch {
	case err != nil:
		return Report{}, err
	case answer.status == http.StatusPreconditionRequired:
		l.Runtime = answer.text
		return l.loadWithPlan(ctx)
	case answer.refusal() == nil && needsBuiltInRuntime:
		return Report{}, &RefusedError{"--command, --static and --style work only in the built-in environments"}
	}
	return Report{IsWorkflow: answer.isWorkflow()}, answer.refusal()
}

// place makes the code visible to the runtime.
func (l *load) place() (err error) {
	l.runtimePath = l.cachedPath
	if l.Place == nil {
		return nil
	}
	l.runtimePath, err = l.Place(l.cachedPath)
	if _, statErr := os.Lstat(l.cachedPath); statErr != nil {
		l.cachedPath = l.runtimePath // Place has moved the code.
	}
	return err
}

// loadWithPlan chooses what to run, and loads that into one of Stoke's own runtimes.
func (l *load) loadWithPlan(ctx context.Context) (Report, error) {
	if err := l.choose(ctx); err != nil {
		return Report{}, err
	}
	answer, err := l.specialize(ctx)
	for range maxReplacements {
		if err != nil || answer.status != http.StatusTemporaryRedirect {
			break
		}
		// The new program has inherited the variables, and is the right interpreter.
		l.Variables = nil
		l.choice.Variables = nil
		l.choice.Interpreter = ""
		answer, err = l.specialize(ctx)
		if errors.Is(err, ErrUnreachable) {
			err = fmt.Errorf("%w: it could not start again with the function's settings", ErrHungUp)
		}
	}
	if err := cmp.Or(err, answer.refusal()); err != nil {
		return Report{}, err
	}
	l.hasBackgroundWork.Store(answer.header.Get(backgroundWorkHeader) != "")
	runs := fmt.Sprintf("%.500s (%s)", cmp.Or(answer.text, l.choice.Description), l.choice.Reason)
	return Report{Runs: runs, Warnings: l.choice.Warnings, IsWorkflow: answer.isWorkflow()}, nil
}

func (l *load) choose(ctx context.Context) (err error) {
	l.folder = rootFolder(l.cachedPath, l.Flags)
	l.choice, err = launch.Choose(l.Runtime, filepath.Join(l.cachedPath, l.folder), l.Filename, l.Flags)
	if err != nil {
		return &RefusedError{err.Error()}
	}
	if err := l.chooseInterpreter(ctx); err != nil {
		return err
	}
	if l.Prepare == nil {
		return nil
	}
	return l.Prepare(l.choice)
}

// chooseInterpreter applies the project's rules about its interpreter's version.
func (l *load) chooseInterpreter(ctx context.Context) error {
	rules := l.choice.VersionRules
	if rules.IsEmpty() {
		return nil
	}
	// A runtime answers a health check with its interpreter's version.
	health, err := l.send(ctx, request{method: http.MethodGet, path: "/healthz"})
	if err != nil {
		return err
	}
	findOthers := l.OtherInterpreters
	if findOthers == nil {
		findOthers = func() []codebase.Interpreter { return nil }
	}
	chosen := rules.Choose(health.text, findOthers, l.choice.BuiltWith)
	if chosen.Unmet != nil && !l.HasServed {
		return &RefusedError{chosen.Unmet.Error()}
	}
	if chosen.Warning != "" {
		l.choice.Warnings = append(l.choice.Warnings, chosen.Warning)
	}
	if chosen.Path != "" {
		l.choice.Interpreter = chosen.Path
		l.choice.Reason += fmt.Sprintf(", on %s %s", rules.Language, chosen.Version)
	}
	return nil
}

// specialize sends the load request.
func (l *load) specialize(ctx context.Context) (response, error) {
	if l.Protocol == 1 && l.choice == nil {
		return l.send(ctx, request{method: http.MethodPost, path: "/specialize"})
	}
	fields := map[string]any{
		"filepath":         l.runtimePath,
		"functionName":     l.Entry,
		"url":              "",
		"FunctionMetadata": l.Function,
		"envVersion":       l.Protocol,
		"filename":         l.Filename,
	}
	if l.choice != nil {
		variables := map[string]string{}
		maps.Copy(variables, l.Variables)
		maps.Copy(variables, l.choice.Variables)
		fields["variables"] = variables
		fields["filepath"] = filepath.Join(l.runtimePath, l.folder, l.choice.Project)
		fields["plan"] = l.choice.Plan
		fields["timeoutSeconds"] = l.TimeoutSeconds
	}
	body, err := json.Marshal(fields)
	if err != nil {
		return response{}, err
	}
	return l.send(ctx, request{method: http.MethodPost, path: "/v2/specialize", body: body})
}

// rootFolder returns the subfolder of dir that the runtime should treat as the root of the code, or "" for dir itself.
// If all the code is inside one folder, that folder is the root, unless a flag already names the folder.
func rootFolder(dir string, flags launch.Flags) string {
	folder := archive.SingleFolder(dir)
	isNamed := func(text string) bool {
		rest, found := strings.CutPrefix(strings.TrimPrefix(text, "./"), folder)
		return found && strings.IndexAny(rest, "./:") == 0
	}
	commandNamesFolder := slices.ContainsFunc(strings.Fields(flags.Command), isNamed)
	if folder == codebase.StokeDir || isNamed(flags.Static+"/") || commandNamesFolder {
		return ""
	}
	if !isNamed(flags.Entry) {
		return folder
	}
	// The entry point may instead refer to a file that has the same name as the folder, as shop.main does in shop/shop.py.
	children, _ := os.ReadDir(filepath.Join(dir, folder))
	for _, child := range children {
		if strings.TrimSuffix(child.Name(), filepath.Ext(child.Name())) == folder {
			return folder
		}
	}
	return ""
}
