package deploy

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/runtimes"
)

// This file chooses a function's environment, and packs its code.

func (d *deployment) planEnvironment(ctx context.Context) error {
	spec := &d.function.Spec
	name := spec.Environment.Name
	if name == "" {
		return pack.UnknownLanguageError()
	}
	if d.environments[name] == nil {
		environment, err := d.findEnvironment(ctx, name)
		if err != nil {
			return err
		}
		d.environments[name] = environment
	}
	if builtIn := runtimes.ForImage(d.environments[name].Runtime.Image); builtIn != nil && spec.RequestsPerPod == 0 {
		spec.RequestsPerPod = builtIn.RequestsPerPod
		// The binary runtime's default is low because it starts a process for each request, which a server and a static site do not.
		if spec.Static != "" || (!builtIn.Interpreted && (spec.Command != "" || d.source.IsServerOrSite())) {
			spec.RequestsPerPod = serverRequestsPerPod
		}
	}
	return nil
}

const serverRequestsPerPod = 100

// findEnvironment returns the spec of an environment. For a built-in environment that the server has yet to create,
// the spec has only the image. Any other missing environment is an error.
func (d *deployment) findEnvironment(ctx context.Context, name string) (*v1.EnvironmentSpec, error) {
	if strings.Contains(name, "=") {
		return nil, project.Usagef("--env names an environment, such as node; to set a variable, use -e %s", name)
	}
	stored, err := remote.Find[*v1.Environment](ctx, d.Session, name)
	if err != nil {
		return nil, err
	}
	if stored != nil {
		return &stored.Spec, nil
	}
	builtIn := runtimes.Named(name)
	if builtIn == nil {
		return nil, fmt.Errorf("environment %s does not exist in namespace %s; create it, or name another with --env", name, d.Namespace)
	}
	return &v1.EnvironmentSpec{Runtime: v1.Runtime{Image: builtIn.Image()}}, nil
}

// planPackage packs the source, and points the function at a package that holds it.
// Each change of code gets a new package, so that one write of the function changes its code and its settings together.
func (d *deployment) planPackage(ctx context.Context) error {
	fn := d.function
	d.pkg = &v1.Package{Spec: v1.PackageSpec{Environment: v1.Reference{Name: fn.Spec.Environment.Name}}}
	if name := fn.Spec.Package.PackageRef.Name; name != "" {
		previous, err := remote.Find[*v1.Package](ctx, d.Session, name)
		if err != nil {
			return err
		}
		if previous != nil {
			d.pkg.Spec.BuildCommand = previous.Spec.BuildCommand
			d.pkg.Spec.BuildEnv = previous.Spec.BuildEnv
			d.pkg.Spec.BuildEnvFrom = previous.Spec.BuildEnvFrom
		}
	}
	if err := applyEdit(d.request.EditPackage, d.pkg); err != nil {
		return err
	}

	companions, err := d.findCompanions()
	if err != nil {
		return err
	}
	willBeBuilt, err := d.needsBuild(d.environments[fn.Spec.Environment.Name])
	if err != nil {
		return err
	}
	willBeBuilt = willBeBuilt || len(companions) > 0
	options := pack.Options{WillBeBuilt: willBeBuilt, LeftOut: d.request.EnvFiles, Companions: companions}
	if d.project != nil {
		options.LeftOut = slices.Concat(options.LeftOut, d.project.LeftOut)
	}
	d.code, err = d.source.Pack(options)
	if err != nil {
		return err
	}
	d.NoteWithheld(d.code)
	if len(companions) > 0 {
		d.Notef("%s", d.source.CompanionsNote(companions))
	}
	if d.request.OnCompanions != nil {
		d.request.OnCompanions(companions)
	}
	d.code.RecordChecksum(ctx, d.Timeout)

	// The package is named after everything that determines its code, so that deploying the same code again changes nothing.
	inputs := d.code.Checksum.Sum + d.code.URL + d.code.Filename
	if willBeBuilt {
		d.pkg.Spec.Source = d.code.Archive
		inputs += d.pkg.Spec.Environment.Name + " " + d.pkg.Spec.BuildCommand
	} else {
		d.pkg.Spec.Deployment = d.code.Archive
	}
	if len(d.pkg.Spec.BuildEnv)+len(d.pkg.Spec.BuildEnvFrom) > 0 {
		variables, _ := json.Marshal([]any{d.pkg.Spec.BuildEnv, d.pkg.Spec.BuildEnvFrom}) // These types always encode.
		inputs += string(variables)
	}
	d.pkg.ObjectMeta = deployedMeta(d.Namespace, fmt.Sprintf("%s-%.5x", fn.Name, sha256.Sum256([]byte(inputs))), fn.Name)
	fn.Spec.Package.PackageRef = v1.PackageRef{Reference: v1.Reference{Name: d.pkg.Name}}
	if err := remote.Validate(fn, d.pkg); err != nil {
		return err
	}
	d.add(d.pkg, "spec")
	return nil
}

// findCompanions returns the files outside the deployed directory that its build needs.
// A custom build command gets none, because it replaces the steps that would use them.
func (d *deployment) findCompanions() ([]string, error) {
	environment := d.environments[d.function.Spec.Environment.Name]
	builtIn := runtimes.ForImage(environment.Runtime.Image)
	hasCustomBuild := d.pkg.Spec.BuildCommand != "" || environment.Builder.Command != ""
	if builtIn == nil || hasCustomBuild || d.function.Annotations[noBuildAnnotation] != "" {
		return nil, nil
	}
	return d.source.Companions(builtIn)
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
