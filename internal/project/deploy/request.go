// Package deploy turns a file or a directory into a release of a function, with its package, its Secret and its triggers.
// It does the same for all the functions of a project, in one release.
package deploy

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
)

// A Request asks for a function to be created or updated. Any setting that it does not mention stays as it was.
type Request struct {
	// Path is a file, a directory or a URL.
	Path string
	// Name defaults to a name derived from Path.
	Name string

	// These change the settings of the objects. Each may be nil. Each is also called on throwaway objects, to learn which fields it sets.
	EditFunction func(*v1.Function) error
	EditPackage  func(*v1.Package) error
	EditRoute    func(*v1.HTTPTrigger) error

	// HasRoute and Build, if set, are recorded on the function, and also apply to later deploys.
	// If Build is true or has never been set, the code is built only if it needs that.
	HasRoute, Build *bool
	// Cron, if set, is the schedule of the function's timer. An empty schedule deletes the timer.
	Cron *string
	// Topic, if set, is the built-in topic that the function reads. An empty name deletes the function's trigger.
	Topic *string
	// Canary makes the new version take over in steps. EditCanary, which may be nil, changes the settings of those steps.
	Canary     bool
	EditCanary func(*v1.Function) error

	// EnvFiles are .env files whose variables replace those in the function's Secret. They are never packed with the code.
	EnvFiles []string
	// OptionalEnvFiles are used in place of EnvFiles. A file that does not exist counts as empty.
	OptionalEnvFiles []string
	// UseInstalled uploads the dependencies that are installed in the directory. Use it only for a server on the same machine.
	UseInstalled bool
	// SaysWhatToRun is set if EditFunction sets the entry point, the command or the static directory. It affects only the advice in an error.
	SaysWhatToRun bool
	// OnCompanions, if set, is called with the paths outside Path that are packed with the code.
	OnCompanions func(paths []string)
	// Position returns FILE:LINE for one of the keys of a project's function, or for the function itself if the key is empty.
	// It is set only in a project.
	Position func(key string) string
}

var notAllowedInNames = regexp.MustCompile(`[^a-z0-9]+`)

// FunctionName returns the name of the function that the request deploys.
func (r *Request) FunctionName() (string, error) {
	if r.Name != "" {
		return r.Name, nil
	}
	absolute, err := filepath.Abs(r.Path)
	if err != nil {
		return "", err
	}
	base := strings.ToLower(filepath.Base(absolute))
	if info, err := os.Stat(r.Path); err != nil || !info.IsDir() {
		base = strings.TrimSuffix(base, filepath.Ext(base))
	}
	name := strings.Trim(notAllowedInNames.ReplaceAllString(base, "-"), "-")
	if name == "" {
		return "", project.Usagef("cannot make a function's name of %q; give one with --name", r.Path)
	}
	return name, nil
}

// Dir returns the directory that is or holds the request's code.
func (r *Request) Dir() string {
	if info, err := os.Stat(r.Path); err == nil && info.IsDir() {
		return r.Path
	}
	return filepath.Dir(r.Path)
}

func applyEdit[T any](edit func(T) error, obj T) error {
	if edit == nil {
		return nil
	}
	return edit(obj)
}
