package function

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/packages"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
)

func newUpdateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Change a function's code or settings",
		Long:    "Change a function's code or settings. The new version serves once it has loaded;\nif it cannot load, the command fails and nothing has changed.",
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
		edited, changes, err := settingsChanges(a, fn, settings)
		if err != nil {
			return err
		}
		pkg, err := command.Get[*v1.Package](ctx, a, edited.Spec.Package.PackageRef.Name)
		if err != nil {
			return err
		}
		if !codeFlags.AnyGiven() {
			return releaseUpdate(ctx, a, fn, changes)
		}

		if err := checkNotShared(ctx, a, pkg, fn, *force); err != nil {
			return err
		}
		code, err := codeFlags.Upload(ctx, a)
		if err != nil {
			return err
		}
		_, change, err := remote.UpdateChange(pkg, code.Apply)
		if err != nil {
			return err
		}
		return releaseUpdate(ctx, a, fn, append(changes, change))
	})
}

// settingsChanges returns a function as its flags would leave it, and the changes that those flags ask for.
func settingsChanges(a *command.App, fn *v1.Function, s *command.Settings[*v1.Function]) (*v1.Function, []v1.Change, error) {
	edited, change, err := remote.UpdateChange(fn, s.Apply)
	if err != nil {
		return nil, nil, err
	}
	changes, err := envFileChanges(a, s, fn)
	return edited, append(changes, change), err
}

// releaseUpdate releases some changes to a function, and waits until the function is ready.
func releaseUpdate(ctx context.Context, a *command.App, fn *v1.Function, changes []v1.Change) error {
	s := a.Session()
	release, err := s.Release(ctx, fn.Namespace, v1.ReleaseSpec{Subject: v1.FunctionSubjectPrefix + fn.Name, Changes: changes}, remote.LeaveCanary)
	if err != nil || !release.HasEnded() {
		return err
	}
	s.NoteEffects(release, func(v1.ReleasedObject) bool { return true })
	// A release of scaling settings alone has no trial, and does not wait for the function.
	updated, err := command.Get[*v1.Function](ctx, a, fn.Name)
	if err != nil {
		return err
	}
	return s.AwaitReady(ctx, remote.Strict, updated)
}

// checkNotShared returns an error if a function other than fn uses a package, because a change to the package changes its code too.
// With force it returns nil.
func checkNotShared(ctx context.Context, a *command.App, pkg *v1.Package, fn *v1.Function, force bool) error {
	if force {
		return nil
	}
	users, err := remote.UsersOf[*v1.Function](ctx, a.Session(), pkg)
	if i := slices.IndexFunc(users, func(user *v1.Function) bool { return user.Name != fn.Name }); i >= 0 {
		return fmt.Errorf("%s is shared with %s; add --force to change the code of every function that uses it", kind.Title(pkg), kind.Title(users[i]))
	}
	return err
}
