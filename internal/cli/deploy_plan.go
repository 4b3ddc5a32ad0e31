package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// This file works out the objects that deploy writes, and writes none.

// planFunction makes fn as it is to be, but for its package. It returns its environment's
// spec, which is empty if there is no such environment.
func (a *app) planFunction(ctx context.Context, d *deployment, fn *v1.Function, p project) (env v1.EnvironmentSpec, err error) {
	name := &fn.Spec.Environment.Name
	if builtIn := p.runtime(); builtIn != nil && (*name == "" || runtimes.Named(*name) != nil) {
		*name = builtIn.Name
	}
	if err := cmp.Or(d.function.apply(fn), d.planCanary(fn)); err != nil {
		return env, err
	} else if *name == "" {
		return env, errUnknownLanguage(p.names)
	}
	if stored, err := find[*v1.Environment](ctx, a, *name); err != nil {
		return env, err
	} else if stored != nil {
		env = stored.Spec
	} else if builtIn := runtimes.Named(*name); builtIn != nil {
		env.Runtime.Image = builtIn.Image()
	}

	if builtIn := runtimes.ForImage(env.Runtime.Image); builtIn != nil && fn.Spec.RequestsPerPod == 0 {
		fn.Spec.RequestsPerPod = builtIn.RequestsPerPod
	}
	if d.dotenv != "" {
		readEnvSecret(fn)
	}
	if d.noRoute {
		metav1.SetMetaDataAnnotation(&fn.ObjectMeta, noRouteAnnotation, "true")
	} else if d.route.given() || d.route.flags.Changed("no-route") {
		delete(fn.Annotations, noRouteAnnotation)
	}
	return env, nil
}

// planPackage packs the project, and points fn at a package of it.
func (a *app) planPackage(ctx context.Context, d *deployment, fn *v1.Function, env v1.EnvironmentSpec, p project) (pkg *v1.Package, c code, err error) {
	pkg = &v1.Package{Spec: v1.PackageSpec{Environment: v1.Reference{Name: fn.Spec.Environment.Name}}}
	if name := fn.Spec.Package.PackageRef.Name; name != "" {
		if before, err := find[*v1.Package](ctx, a, name); err != nil {
			return nil, c, err
		} else if before != nil {
			pkg.Spec.BuildCommand = before.Spec.BuildCommand
		}
	}
	if err := d.pkg.apply(pkg); err != nil {
		return nil, c, err
	}

	building := false
	switch builtIn := runtimes.ForImage(env.Runtime.Image); {
	case fn.Annotations[noBuildAnnotation] != "":
	case pkg.Spec.BuildCommand != "":
		building = true
	case builtIn == nil:
		building = p.dir != "" && env.Builder.Image+env.Builder.Command != ""
	default:
		if building, err = p.needsBuild(builtIn, d.local); err != nil {
			return nil, c, err
		}
	}
	if c, err = p.pack(building, envFiles(d.function)); err != nil {
		return nil, c, err
	}
	a.noteWithheld(c, nameInIgnoreFile)
	a.pin(ctx, &c)
	inputs := c.Checksum.Sum + c.URL + c.Filename
	if pkg.Spec.Deployment = c.Archive; building {
		pkg.Spec.Source, pkg.Spec.Deployment = c.Archive, v1.Archive{}
		inputs += fmt.Sprint(pkg.Spec.Environment.Name, " ", pkg.Spec.BuildCommand)
	}

	pkg.ObjectMeta = a.meta(fmt.Sprintf("%s-%.5x", fn.Name, sha256.Sum256([]byte(inputs))))
	pkg.Labels = map[string]string{kind.DeployedLabel: fn.Name}
	fn.Spec.Package.PackageRef = v1.PackageRef{Reference: v1.Reference{Name: pkg.Name}}
	return pkg, c, check(fn, pkg)
}

// planRoute returns the function's route as it is to be, or nil if it is to have none.
func (a *app) planRoute(ctx context.Context, d *deployment, fn *v1.Function) (route, error) {
	if fn.Annotations[noRouteAnnotation] != "" {
		return nil, nil
	}
	t, err := find[route](ctx, a, fn.Name)
	switch {
	case err != nil:
		return nil, err
	case t == nil:
		t = &v1.HTTPTrigger{ObjectMeta: a.meta(fn.Name)}
		t.Labels = map[string]string{kind.DeployedLabel: fn.Name}
		t.Spec = v1.HTTPTriggerSpec{FunctionReference: v1.FunctionReference{Name: fn.Name}, Prefix: "/" + fn.Name}
		if fn.Namespace != "default" {
			t.Spec.Prefix = "/" + fn.Namespace + t.Spec.Prefix
		}
	case !kind.Uses(t, kind.Function, fn.Name):
		return nil, fmt.Errorf("%s exists and calls another function; choose another --name, or add --no-route", title(t))
	}
	if err := d.route.apply(t); err != nil {
		return nil, err
	}
	return t, check(t)
}
