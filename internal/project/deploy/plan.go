package deploy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// These annotations record --no-route and --no-build, so that the flags also apply to later deploys.
// Without noRouteAnnotation, a later deploy would make a private function public.
const (
	noRouteAnnotation = "stoke/no-route"
	noBuildAnnotation = "stoke/no-build"
)

// plan works out and validates the function, the package, the route and the timer. It writes nothing.
func (d *deployment) plan(ctx context.Context) error {
	if err := d.planFunction(); err != nil {
		return err
	}
	environment, err := d.findEnvironment(ctx)
	if err != nil {
		return err
	}
	builtIn := runtimes.ForImage(environment.Runtime.Image)
	if builtIn != nil && d.function.Spec.RequestsPerPod == 0 {
		d.function.Spec.RequestsPerPod = builtIn.RequestsPerPod
	}
	if err := d.planPackage(ctx, &environment); err != nil {
		return err
	}
	if err := d.planRoute(ctx); err != nil {
		return err
	}
	return d.planTimer(ctx)
}

func applyEdit[T any](edit func(T) error, obj T) error {
	if edit == nil {
		return nil
	}
	return edit(obj)
}

func (d *deployment) planFunction() error {
	fn := d.before.DeepCopy()
	if fn == nil {
		fn = &v1.Function{ObjectMeta: d.Meta(d.name)}
	}
	d.function = fn
	// A function in a built-in environment follows the language of its code. A custom environment is kept.
	hasCustomEnvironment := fn.Spec.Environment.Name != "" && runtimes.Named(fn.Spec.Environment.Name) == nil
	if detected := d.source.Runtime(); detected != nil && !hasCustomEnvironment {
		fn.Spec.Environment.Name = detected.Name
	}
	if err := applyEdit(d.request.EditFunction, fn); err != nil {
		return err
	}
	if err := d.planCanary(); err != nil {
		return err
	}
	if fn.Spec.Environment.Name == "" {
		return pack.UnknownLanguageError(d.source.Names)
	}
	if d.request.OptionalEnvFile != "" || len(d.request.EnvFiles) > 0 {
		UseEnvSecret(fn)
	}
	annotateIfFalse(fn, noRouteAnnotation, d.request.HasRoute)
	annotateIfFalse(fn, noBuildAnnotation, d.request.Build)
	return nil
}

// annotateIfFalse adds an annotation if a choice is false, and removes it if the choice is true. A nil choice changes nothing.
func annotateIfFalse(fn *v1.Function, annotation string, choice *bool) {
	switch {
	case choice == nil:
	case *choice:
		delete(fn.Annotations, annotation)
	default:
		metav1.SetMetaDataAnnotation(&fn.ObjectMeta, annotation, "true")
	}
}

// planCanary asks for a canary from the version that serves now. If the request wants no canary, it removes the canary
// that an earlier deploy asked for. It keeps a canary that the function has for every release, which has no From.
func (d *deployment) planCanary() error {
	spec, serving := &d.function.Spec, d.function.Status.Version
	isForEveryRelease := spec.Versioning != nil && spec.Versioning.Canary != nil && spec.Versioning.Canary.From == ""
	if !d.request.Canary || serving == "" {
		if spec.Versioning != nil && !isForEveryRelease {
			spec.Versioning.Canary = nil
		}
		return nil
	}
	if spec.Versioning == nil {
		spec.Versioning = &v1.Versioning{}
	}
	if !isForEveryRelease {
		spec.Versioning.Canary = &v1.VersionCanary{From: serving}
	}
	return applyEdit(d.request.EditCanary, d.function)
}

// findEnvironment returns the spec of the function's environment. For a built-in environment that the server has yet to create,
// the spec has only the image. Any other missing environment is an error, so that a typo is not stored in the function.
func (d *deployment) findEnvironment(ctx context.Context) (v1.EnvironmentSpec, error) {
	var spec v1.EnvironmentSpec
	name := d.function.Spec.Environment.Name
	if strings.Contains(name, "=") {
		return spec, project.Usagef("--env names an environment, such as node; to set a variable, use -e %s", name)
	}
	stored, err := remote.Find[*v1.Environment](ctx, d.Session, name)
	if err != nil {
		return spec, err
	}
	if stored != nil {
		return stored.Spec, nil
	}
	builtIn := runtimes.Named(name)
	if builtIn == nil {
		return spec, fmt.Errorf("environment %s does not exist in namespace %s; create it, or name another with --env", name, d.Namespace)
	}
	spec.Runtime.Image = builtIn.Image()
	return spec, nil
}

// planPackage packs the source, and points the function at a package that holds it.
func (d *deployment) planPackage(ctx context.Context, environment *v1.EnvironmentSpec) error {
	fn := d.function
	d.pkg = &v1.Package{Spec: v1.PackageSpec{Environment: v1.Reference{Name: fn.Spec.Environment.Name}}}
	if name := fn.Spec.Package.PackageRef.Name; name != "" {
		previous, err := remote.Find[*v1.Package](ctx, d.Session, name)
		if err != nil {
			return err
		}
		if previous != nil {
			d.pkg.Spec.BuildCommand = previous.Spec.BuildCommand
		}
	}
	if err := applyEdit(d.request.EditPackage, d.pkg); err != nil {
		return err
	}

	willBeBuilt, err := d.needsBuild(environment)
	if err != nil {
		return err
	}
	d.code, err = d.source.Pack(pack.Options{WillBeBuilt: willBeBuilt, EnvFiles: d.request.EnvFiles})
	if err != nil {
		return err
	}
	d.NoteWithheld(d.code)
	d.code.RecordChecksum(ctx, d.Timeout)

	// The package is named after everything that determines its code, so that deploying the same code again changes nothing.
	inputs := d.code.Checksum.Sum + d.code.URL + d.code.Filename
	if willBeBuilt {
		d.pkg.Spec.Source = d.code.Archive
		inputs += d.pkg.Spec.Environment.Name + " " + d.pkg.Spec.BuildCommand
	} else {
		d.pkg.Spec.Deployment = d.code.Archive
	}
	d.pkg.ObjectMeta = d.deployedMeta(fmt.Sprintf("%s-%.5x", fn.Name, sha256.Sum256([]byte(inputs))))
	fn.Spec.Package.PackageRef = v1.PackageRef{Reference: v1.Reference{Name: d.pkg.Name}}
	return remote.Validate(fn, d.pkg)
}

func (d *deployment) needsBuild(environment *v1.EnvironmentSpec) (bool, error) {
	builtIn := runtimes.ForImage(environment.Runtime.Image)
	switch {
	case d.function.Annotations[noBuildAnnotation] != "":
		return false, nil
	case d.pkg.Spec.BuildCommand != "":
		return true, nil
	case builtIn == nil:
		hasBuilder := environment.Builder.Image != "" || environment.Builder.Command != ""
		return hasBuilder && d.source.Dir != "", nil
	}
	return d.source.NeedsBuild(builtIn, d.request.UseInstalled)
}

// deployedMeta returns the metadata for an object that is deleted with the function.
func (d *deployment) deployedMeta(name string) metav1.ObjectMeta {
	meta := d.Meta(name)
	meta.Labels = map[string]string{kind.DeployedLabel: d.name}
	return meta
}

func (d *deployment) planRoute(ctx context.Context) error {
	if d.function.Annotations[noRouteAnnotation] != "" {
		return nil
	}
	route, err := remote.Find[*v1.HTTPTrigger](ctx, d.Session, d.name)
	if err != nil {
		return err
	}
	if route == nil {
		route = &v1.HTTPTrigger{ObjectMeta: d.deployedMeta(d.name)}
		route.Spec.FunctionReference.Name = d.name
		route.Spec.Prefix = "/" + d.name
		if d.Namespace != metav1.NamespaceDefault {
			route.Spec.Prefix = "/" + d.Namespace + "/" + d.name
		}
	}
	if !kind.Uses(route, kind.Function, d.name) {
		return fmt.Errorf("%s exists and calls another function; choose another --name, or add --no-route", kind.Title(route))
	}
	if err := applyEdit(d.request.EditRoute, route); err != nil {
		return err
	}
	d.route = route
	return remote.Validate(route)
}

func (d *deployment) planTimer(ctx context.Context) error {
	if d.request.Cron == nil || *d.request.Cron == "" {
		return nil
	}
	timer, err := remote.Find[*v1.TimeTrigger](ctx, d.Session, d.name)
	if err != nil {
		return err
	}
	if timer == nil {
		timer = &v1.TimeTrigger{ObjectMeta: d.deployedMeta(d.name)}
		timer.Spec.FunctionReference.Name = d.name
	}
	if !kind.Uses(timer, kind.Function, d.name) {
		return fmt.Errorf("%s exists and calls another function; choose another --name, or use 'stoke timer create'", kind.Title(timer))
	}
	timer.Spec.Cron = *d.request.Cron
	d.timer = timer
	return remote.Validate(timer)
}
