package deploy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/fieldmask"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// noBuildAnnotation records --no-build, so that the flag also applies to later deploys.
const noBuildAnnotation = "stoke/no-build"

// A deployment turns one request into the changes of a release. It writes nothing.
type deployment struct {
	*remote.Session
	request *Request
	// project is nil for a function that is deployed by itself.
	project *ProjectRequest
	// environments caches the environments that have been looked up, by name.
	environments map[string]*v1.EnvironmentSpec

	name   string
	source pack.Source
	// stored is the function on the server, or nil. A project describes its functions in full, so it does not look at them.
	stored *v1.Function
	// function is the function as the deploy leaves it, and fields lists the fields of it that the deploy sets.
	function *v1.Function
	fields   []string
	pkg      *v1.Package
	code     pack.Code
	changes  []v1.Change
}

// inTermsOfKeys rewords the advice in an error for a project's file.
var inTermsOfKeys = strings.NewReplacer("with --env", "with the key environment")

// defaultSuspend is the --suspend of a deployed function that has no such setting.
const defaultSuspend = 24 * time.Hour

// plan fills in the deployment's changes.
func (d *deployment) plan(ctx context.Context) error {
	steps := []struct {
		// key is the key of a project's function that an error of the step points to.
		key string
		run func(context.Context) error
	}{
		{"", d.findFunction},
		{"path", d.openSource},
		{"", d.planFunction},
		{"environment", d.planEnvironment},
		{"path", d.planPackage},
		{"env-file", d.planVariables},
		{"", d.addFunction},
		{"url", d.planRoute},
		{"cron", d.planTimer},
		{"topic", d.planTopic},
	}
	for _, step := range steps {
		err := step.run(ctx)
		// The server's refusal, such as of a token, is about no place in the file. A mistake in a file is no usage error, so it is not wrapped.
		if err != nil && d.project != nil && !errors.As(err, new(*apierrors.StatusError)) {
			return errors.New(d.request.Position(step.key) + ": " + inTermsOfKeys.Replace(err.Error()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// add adds a change that creates an object, or sets some of its fields.
func (d *deployment) add(obj v1.Object, fields ...string) {
	if d.project == nil {
		d.changes = append(d.changes, client.NewChange(v1.ActionSet, obj, fields...))
		return
	}
	if kind.Owner(obj) != "" {
		fields = append(fields, "metadata.labels["+kind.DeployedLabel+"]")
	}
	d.changes = append(d.changes, client.NewChange(v1.ActionDeclare, obj, fields...))
}

// deployedMeta returns the metadata for an object that is deleted with the function.
func deployedMeta(namespace, name, function string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{kind.DeployedLabel: function}}
}

func (d *deployment) findFunction(ctx context.Context) (err error) {
	d.name, err = d.request.FunctionName()
	if err != nil || d.project != nil {
		return err
	}
	d.stored, err = remote.Find[*v1.Function](ctx, d.Session, d.name)
	return err
}

func (d *deployment) openSource(context.Context) (err error) {
	d.source, err = pack.Open(d.request.Path)
	return err
}

// planFunction works out the function's settings.
func (d *deployment) planFunction(context.Context) (err error) {
	d.function = &v1.Function{ObjectMeta: d.Meta(d.name)}
	if d.stored != nil {
		d.function = kind.WithoutServerAnnotations(d.stored)
	}
	// A function in a built-in environment follows the language of its code. A custom environment is kept.
	environment := &d.function.Spec.Environment
	hasCustomEnvironment := environment.Name != "" && runtimes.Named(environment.Name) == nil
	if detected := d.source.Runtime(); detected != nil && !hasCustomEnvironment {
		environment.Name = detected.Name
	}

	d.fields, err = fieldmask.SetBy(d.editFunction, d.function)
	if err != nil {
		return err
	}
	d.fields = append(d.fields, "spec.package.packageref")
	if err := d.editFunction(d.function); err != nil {
		return err
	}
	if d.needsNoLanguage() {
		environment.Name = "binary"
	}
	if d.function.Spec.Suspend == nil {
		d.function.Spec.Suspend = &metav1.Duration{Duration: defaultSuspend}
		d.fields = append(d.fields, "spec.suspend")
	}
	if d.stored == nil || d.stored.Spec.Environment.Name != environment.Name {
		d.fields = append(d.fields, "spec.environment")
	}
	if d.request.hasEnvFiles() && UseEnvSecret(d.function) {
		d.fields = append(d.fields, "spec.envFrom")
	}
	// A private function must stay private even if the release that made it private is undone before this release runs.
	if !d.hasRoute() || d.request.HasRoute != nil {
		d.fields = append(d.fields, "metadata.annotations["+kind.NoRouteAnnotation+"]")
	}
	return d.planCanary()
}

// needsNoLanguage reports whether the function is a command in no known language, or a static site that has no build.
// The scripts of such a site are for browsers, and say nothing about its environment.
func (d *deployment) needsNoLanguage() bool {
	spec := &d.function.Spec
	if spec.Environment.Name == "" {
		return spec.Command != "" || spec.Static != ""
	}
	if spec.Static == "" {
		return false
	}
	detected := d.source.Runtime()
	isDetected := detected != nil && detected.Name == spec.Environment.Name && !slices.Contains(d.fields, "spec.environment.name")
	return isDetected && !detected.HasManifest(d.source.Names)
}

func (d *deployment) editFunction(fn *v1.Function) error {
	if err := applyEdit(d.request.EditFunction, fn); err != nil {
		return err
	}
	annotateIfFalse(fn, kind.NoRouteAnnotation, d.request.HasRoute)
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
		kind.SetAnnotation(fn, annotation, "true")
	}
}

// planCanary asks for a canary from the version that serves now. If the request wants no canary, it removes the canary
// that an earlier deploy asked for. It keeps a canary that the function has for every release, which has no From.
// A canary in a project's file is such a canary.
func (d *deployment) planCanary() error {
	const canaryField = "spec.versioning.canary"
	spec := &d.function.Spec
	hasCanary := spec.Versioning != nil && spec.Versioning.Canary != nil
	isForEveryRelease := hasCanary && spec.Versioning.Canary.From == ""
	serving := ""
	if d.stored != nil {
		serving = d.stored.Status.Version
	}
	if !d.request.Canary || (serving == "" && d.project == nil) {
		if hasCanary && !isForEveryRelease {
			spec.Versioning.Canary = nil
			d.fields = append(d.fields, canaryField)
		}
		return nil
	}
	if spec.Versioning == nil {
		spec.Versioning = &v1.Versioning{}
	}
	if !isForEveryRelease {
		spec.Versioning.Canary = &v1.VersionCanary{From: serving}
	}
	d.fields = append(d.fields, canaryField)
	return applyEdit(d.request.EditCanary, d.function)
}

// addFunction adds the function's change. A function that exists is only updated, so that a deploy cannot bring back a deleted function.
func (d *deployment) addFunction(context.Context) error {
	if err := remote.Validate(d.function); err != nil {
		return err
	}
	if d.stored != nil && !kind.IsStaged(d.stored) {
		d.changes = append(d.changes, client.NewChange(v1.ActionUpdate, d.function, d.fields...))
	} else {
		d.add(d.function, d.fields...)
	}
	return nil
}

// CheckSettings returns an error if a request's settings are invalid. It reads no file, and needs no server.
func CheckSettings(request *Request) error {
	d := &deployment{Session: &remote.Session{Namespace: metav1.NamespaceDefault}, request: request, project: &ProjectRequest{}, name: request.Name}
	placeholders := func(context.Context) error {
		d.function.Spec.Environment.Name = "any"
		d.function.Spec.Package.PackageRef.Name = "any"
		return nil
	}
	for _, step := range []func(context.Context) error{d.planFunction, placeholders, d.addFunction, d.planRoute, d.planTimer, d.planTopic} {
		if err := step(context.Background()); err != nil {
			return err
		}
	}
	return nil
}
