package function

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/packages"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
)

func newUpdateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Change a function's code or settings",
		Long:    "Change a function's code or settings. The new version serves once it has loaded;\nif it cannot load, the old version keeps serving and the command fails.",
		Example: "  stoke fn update hello --code hello.js\n  stoke fn update hello --concurrency 10",
	}
	settings := AddSettings(cmd)
	codeFlags := packages.AddCodeFlags(cmd.Flags())
	addPackageFlag(settings, "the package to use")
	force := cmd.Flags().BoolP("force", "f", false, "change the code even if other functions share its package")
	return command.RunWithObject(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if !settings.AnyGiven() && !codeFlags.AnyGiven() {
			return command.ErrNothingToUpdate
		}
		if kind.IsContainer(&fn.Spec) {
			return fmt.Errorf("%s is a container function; change it with 'stoke fn update-container'", kind.Title(fn))
		}
		edited := fn.DeepCopy()
		if err := settings.Apply(edited); err != nil {
			return err
		}
		if err := remote.Validate(edited); err != nil {
			return err
		}
		pkg, err := command.Get[*v1.Package](ctx, a, edited.Spec.Package.PackageRef.Name)
		if err != nil {
			return err
		}

		var others []v1.Object
		var change packages.CodeChange
		if codeFlags.AnyGiven() {
			others, err = otherFunctionsUsing(ctx, a, pkg, fn, *force)
			if err != nil {
				return err
			}
			change, err = codeFlags.Upload(ctx, a)
			if err != nil {
				return err
			}
		}
		if err := putEnvFiles(ctx, a, settings, fn.Name); err != nil {
			return err
		}
		ownsPackage := len(others) == 0 && kind.IsCreatedFor(pkg, fn.Name) && !settings.Flags.Changed("pkgname")
		changesSettings := !equality.Semantic.DeepEqual(fn.Spec, edited.Spec)
		if ownsPackage && codeFlags.AnyGiven() && changesSettings {
			fn, err = updateAtomically(ctx, a, fn, pkg, settings, change)
		} else {
			fn, err = updatePackageThenFunction(ctx, a, fn, pkg, settings, change)
		}
		if err != nil {
			return err
		}
		if err := a.Session().AwaitRelease(ctx, fn, false); err != nil {
			return err
		}
		return a.Session().AwaitReady(ctx, remote.Strict, others...)
	})
}

// updatePackageThenFunction updates a function's package, and then the function. It skips an update that has no flags.
func updatePackageThenFunction(
	ctx context.Context, a *command.App, fn *v1.Function, pkg *v1.Package, s *command.Settings[*v1.Function], change packages.CodeChange,
) (*v1.Function, error) {
	if change.CodeFlags != nil {
		if _, err := remote.Update(ctx, a.Session(), pkg.Name, change.Apply); err != nil {
			return nil, err
		}
	}
	if !s.AnyGiven() {
		return fn, nil
	}
	return remote.Update(ctx, a.Session(), fn.Name, s.Apply)
}

// updateAtomically changes a function's code and settings in one write, so that the new code never runs with the old settings.
// It creates a changed copy of the package, points the function at the copy, and deletes the old package.
func updateAtomically(
	ctx context.Context, a *command.App, fn *v1.Function, old *v1.Package, s *command.Settings[*v1.Function], change packages.CodeChange,
) (*v1.Function, error) {
	pkg := &v1.Package{ObjectMeta: a.Session().Meta(newPackageName(fn)), Spec: *old.Spec.DeepCopy()}
	pkg.Labels = old.Labels
	pkg.Annotations = old.Annotations
	if err := change.Apply(pkg); err != nil {
		return nil, err
	}
	created, err := a.Session().Create(ctx, pkg)
	if err != nil {
		return nil, err
	}
	fn, err = remote.Update(ctx, a.Session(), fn.Name, func(fn *v1.Function) error {
		fn.Spec.Package.PackageRef.Name = pkg.Name
		return s.Apply(fn)
	})
	if err != nil {
		return nil, errors.Join(err, a.Session().UndoCreate(ctx, created))
	}
	return fn, a.Session().Delete(ctx, old, client.DeleteOptions{})
}

func newPackageName(fn *v1.Function) string { return fn.Name + "-" + uuid.NewString() }

// otherFunctionsUsing returns the functions other than fn that use a package.
// If there are any, it returns an error unless force is true, because a change to the package changes their code too.
func otherFunctionsUsing(ctx context.Context, a *command.App, pkg *v1.Package, fn *v1.Function, force bool) ([]v1.Object, error) {
	users, err := a.Session().WithFunctionsUsing(ctx, pkg)
	// The first element is the package itself.
	others := slices.DeleteFunc(users[1:], func(user v1.Object) bool { return user.GetName() == fn.Name })
	if err == nil && len(others) > 0 && !force {
		return nil, fmt.Errorf("%s is shared with %s; add --force to change the code of every function that uses it", kind.Title(pkg), kind.Title(others[0]))
	}
	return others, err
}
