package cli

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
	"github.com/stokefn/stoke/internal/resource/kind"
)

func (a *app) updateFunction() *cobra.Command {
	cmd := &cobra.Command{
		Use: "update NAME", Short: "Change a function's code or settings",
		Long:    "Change a function's code or settings. The new version serves once it has loaded;\nif it cannot, the old one goes on serving and the command fails.",
		Example: "  stoke fn update hello --code hello.js\n  stoke fn update hello --concurrency 10",
	}
	s, codeFlags := functionSettings(cmd), newCodeFlags(cmd.Flags())
	packageFlag(s, "the package to use")
	force := cmd.Flags().BoolP("force", "f", false, "change the code even if other functions share its package")
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if !s.given() && !codeFlags.given() {
			return errNothingToUpdate
		} else if kind.IsContainer(&fn.Spec) {
			return fmt.Errorf("%s is a container function; change it with 'stoke fn update-container'", title(fn))
		}
		edited := fn.DeepCopy()
		if err := s.apply(edited); err != nil {
			return err
		}
		if err := check(edited); err != nil {
			return err
		}
		pkg, err := get[*v1.Package](ctx, a, edited.Spec.Package.PackageRef.Name)
		if err != nil {
			return err
		}

		var others []v1.Object
		var change change
		if codeFlags.given() {
			if others, err = a.sharers(ctx, pkg, fn, *force); err != nil {
				return err
			}
			if change, err = codeFlags.send(ctx, a); err != nil {
				return err
			}
		}
		if err := a.putEnvFiles(ctx, s, fn.Name); err != nil {
			return err
		}
		own := len(others) == 0 && kind.IsMadeFor(pkg, fn.Name) && !s.flags.Changed("pkgname")
		if own && codeFlags.given() && !equality.Semantic.DeepEqual(fn.Spec, edited.Spec) {
			fn, err = a.updateAtOnce(ctx, fn, pkg, s, change)
		} else {
			fn, err = a.updateInTurn(ctx, fn, pkg, s, change)
		}
		if err != nil {
			return err
		}
		if err := a.settleRelease(ctx, fn, false); err != nil {
			return err
		}
		return a.settle(ctx, strict, others...)
	})
}

// updateInTurn changes a function's package, and then the function.
func (a *app) updateInTurn(ctx context.Context, fn *v1.Function, pkg *v1.Package, s *settings[*v1.Function], ch change) (*v1.Function, error) {
	if ch.codeFlags != nil {
		if _, err := update(ctx, a, pkg.Name, ch.apply); err != nil {
			return nil, err
		}
	}
	if !s.given() {
		return fn, nil
	}
	return update(ctx, a, fn.Name, s.apply)
}

// updateAtOnce moves a function to a changed copy of its package, so that the
// new code never runs with the old settings.
func (a *app) updateAtOnce(ctx context.Context, fn *v1.Function, old *v1.Package, s *settings[*v1.Function], ch change) (*v1.Function, error) {
	pkg := &v1.Package{ObjectMeta: a.meta(packageNameFor(fn)), Spec: *old.Spec.DeepCopy()}
	pkg.Labels, pkg.Annotations = old.Labels, old.Annotations
	if err := ch.apply(pkg); err != nil {
		return nil, err
	}
	created, err := a.create(ctx, pkg)
	if err != nil {
		return nil, err
	}
	fn, err = update(ctx, a, fn.Name, func(fn *v1.Function) error {
		fn.Spec.Package.PackageRef.Name = pkg.Name
		return s.apply(fn)
	})
	if err != nil {
		return nil, errors.Join(err, a.takeBack(ctx, created))
	}
	return fn, a.delete(ctx, old, client.DeleteOptions{})
}

func packageNameFor(fn *v1.Function) string { return fn.Name + "-" + uuid.NewString() }

// sharers returns the other functions that a change to fn's package would
// change, which it refuses without force.
func (a *app) sharers(ctx context.Context, pkg *v1.Package, fn *v1.Function, force bool) ([]v1.Object, error) {
	users, err := a.withUsers(ctx, pkg)
	others := slices.DeleteFunc(users[1:], func(user v1.Object) bool { return user.GetName() == fn.Name })
	if err == nil && len(others) > 0 && !force {
		return nil, fmt.Errorf("%s is shared with %s; add --force to change the code of every function that uses it", title(pkg), title(others[0]))
	}
	return others, err
}
