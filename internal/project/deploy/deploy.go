// Package deploy turns a file or a directory into a serving function, with its package, its route and its timer.
// It also deletes those objects again.
package deploy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// A Request asks for a function to be created or updated. Any setting that it does not mention stays as it was.
type Request struct {
	// Path is a file, a directory or a URL.
	Path string
	// Name defaults to a name derived from Path.
	Name string

	// These change the settings of the objects before they are written. Each may be nil.
	EditFunction func(*v1.Function) error
	EditPackage  func(*v1.Package) error
	EditRoute    func(*v1.HTTPTrigger) error

	// HasRoute and Build, if set, are recorded on the function, and also apply to later deploys.
	// If Build is true or has never been set, the code is built only if it needs that.
	HasRoute, Build *bool
	// Cron, if set, is the schedule of the function's timer. An empty schedule deletes the timer.
	Cron *string
	// Canary makes the new version take over in steps. EditCanary, which may be nil, changes the settings of those steps.
	Canary     bool
	EditCanary func(*v1.Function) error

	// EnvFiles are .env files whose variables replace those in the function's Secret. They are never packed with the code.
	EnvFiles []string
	// OptionalEnvFile is used in place of EnvFiles. While that file does not exist, the Secret is empty.
	OptionalEnvFile string
	// UseInstalled uploads the dependencies that are installed in the directory. Use it only for a server on the same machine.
	UseInstalled bool
	// SetsEntryPoint is set if EditFunction sets the entry point. It affects only the advice in an error.
	SetsEntryPoint bool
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

// A deployment is one run of a request. Its objects are first planned, and then written.
type deployment struct {
	*remote.Session
	request *Request
	name    string
	source  pack.Source
	// before is the stored function, or nil if the function is new.
	before *v1.Function

	function *v1.Function
	pkg      *v1.Package
	code     pack.Code
	// route and timer are nil if they are not to be written.
	route *v1.HTTPTrigger
	timer *v1.TimeTrigger
}

// Run deploys a function, and waits until it serves. It returns the function's URL, or "" if the function has no route.
func Run(ctx context.Context, s *remote.Session, request *Request) (string, error) {
	d := &deployment{Session: s, request: request}
	defer func() { d.code.Discard() }()
	if err := d.readInputs(ctx); err != nil {
		return "", err
	}
	if err := d.plan(ctx); err != nil {
		return "", err
	}
	if err := d.release(ctx); err != nil {
		return "", err
	}
	if err := d.writeTimer(ctx); err != nil {
		return "", err
	}
	return d.writeRoute(ctx)
}

func (d *deployment) readInputs(ctx context.Context) error {
	var err error
	d.name, err = d.request.FunctionName()
	if err != nil {
		return err
	}
	d.before, err = remote.Find[*v1.Function](ctx, d.Session, d.name)
	if err != nil {
		return err
	}
	d.source, err = pack.Open(d.request.Path)
	if err != nil {
		return err
	}
	return d.undoFailedCanary(ctx)
}

// undoFailedCanary resets the function's spec to the serving version, if the last canary failed. The spec still names
// the code that failed. Without the reset, deploying that code again would change nothing, and start no canary.
func (d *deployment) undoFailedCanary(ctx context.Context) error {
	if d.before == nil || d.before.Status.Canary == nil || d.before.Status.Canary.Status != v1.CanaryFailed {
		return nil
	}
	if _, err := d.Rollback(ctx, d.before, d.before.Status.Version); err != nil {
		return err
	}
	var err error
	d.before, err = remote.Get[*v1.Function](ctx, d.Session, d.name)
	return err
}

// release writes the package, the variables and the function, and waits until the new version serves.
// Each change of code gets a new package, so that one write of the function changes its code and its settings together.
func (d *deployment) release(ctx context.Context) error {
	if err := d.writePackage(ctx); err != nil {
		return err
	}
	if err := d.writeVariables(ctx); err != nil {
		return err
	}
	written, err := d.Put(ctx, d.function)
	if err != nil {
		return err
	}

	// The package that serves is kept until the new version serves. A package that never served is deleted now, which ends its build.
	serving, err := servingPackage(ctx, d.Session, d.before)
	if err != nil {
		return err
	}
	if d.before != nil && d.before.Spec.Package.PackageRef.Name != serving {
		if err := deleteOldPackage(ctx, d.Quiet(), d.function, d.before.Spec.Package.PackageRef.Name); err != nil {
			return err
		}
	}
	const mustLoad = true
	if err := d.AwaitRelease(ctx, written.(*v1.Function), mustLoad); err != nil {
		return d.addEntryPointAdvice(err)
	}
	if err := d.FollowVersionCanary(ctx, d.name); err != nil {
		return err
	}
	return deleteOldPackage(ctx, d.Quiet(), d.function, serving)
}

// addEntryPointAdvice points out an entry point that is left from an earlier deploy, if the code failed to load.
func (d *deployment) addEntryPointAdvice(err error) error {
	entryPoint := d.function.Spec.Package.FunctionName
	if entryPoint == "" || d.request.SetsEntryPoint || !remote.IsLoadFailure(err) {
		return err
	}
	return fmt.Errorf("%w\nThe entry point is %s, from an earlier deploy; --entrypoint '' clears it", err, entryPoint)
}

// servingPackage returns the name of the package that a function's serving version came from. It returns "" if fn is nil, or nothing serves.
func servingPackage(ctx context.Context, s *remote.Session, fn *v1.Function) (string, error) {
	if fn == nil || fn.Status.Version == "" {
		return "", nil
	}
	if condition.Ready(fn).IsTrue() && fn.Status.Canary == nil {
		return fn.Spec.Package.PackageRef.Name, nil
	}
	version, err := remote.Find[*v1.FunctionVersion](ctx, s, fn.Status.Version)
	if err != nil || version == nil {
		return "", err
	}
	return version.Spec.Snapshot.Package.PackageRef.Name, nil
}

func (d *deployment) writePackage(ctx context.Context) error {
	stored, err := remote.Find[*v1.Package](ctx, d.Session, d.pkg.Name)
	if err != nil {
		return err
	}
	if !remote.HasCode(stored, d.code) {
		if err := d.UploadCode(ctx, d.Namespace, d.code); err != nil {
			return err
		}
	}
	written, err := d.Quiet().Put(ctx, d.pkg)
	if err != nil {
		return err
	}
	return d.RetryFailedBuild(ctx, written)
}

func (d *deployment) writeVariables(ctx context.Context) error {
	files := d.request.EnvFiles
	optional := d.request.OptionalEnvFile
	if optional == "" && len(files) == 0 {
		return nil
	}
	// A Python virtual environment may be a directory named .env.
	if info, err := os.Stat(optional); err == nil && !info.IsDir() {
		files = []string{optional}
	}
	return PutEnvSecret(ctx, d.Session, d.name, files)
}

func (d *deployment) writeTimer(ctx context.Context) error {
	if d.request.Cron == nil {
		return nil
	}
	if d.timer == nil {
		return deleteIfDeployed[*v1.TimeTrigger](ctx, d.Session, d.name, d.name)
	}
	if err := d.putAndAwait(ctx, d.timer); err != nil {
		return err
	}
	timer, err := remote.Get[*v1.TimeTrigger](ctx, d.Session, d.name)
	if err != nil {
		return err
	}
	d.Notef("next run at %s", timer.Status.NextRun.Local().Format(time.RFC3339))
	return nil
}

// writeRoute returns the route's URL, or "" if the function is to have no route.
func (d *deployment) writeRoute(ctx context.Context) (string, error) {
	if d.route == nil {
		return "", deleteIfDeployed[*v1.HTTPTrigger](ctx, d.Session, d.name, d.name)
	}
	if err := d.putAndAwait(ctx, d.route); err != nil {
		return "", err
	}
	return d.Client.RouteURL(ctx, d.Namespace, d.route.Name)
}

func (d *deployment) putAndAwait(ctx context.Context, obj v1.Object) error {
	written, err := d.Put(ctx, obj)
	if err != nil {
		return err
	}
	return d.AwaitReady(ctx, remote.Strict, written)
}
