package function

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/blob"
)

type version = *v1.FunctionVersion

func newVersionsCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{Use: "versions NAME", Short: "List a function's versions", Example: "  stoke fn versions hello"}
	output := command.AddFormatFlag(cmd)
	return command.RunWithObject(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		history, err := a.Client.VersionHistory(ctx, fn.Namespace, fn.Name)
		if err != nil {
			return err
		}
		aliases, err := remote.List[alias](ctx, a.Session(), fn.Namespace)
		if err != nil {
			return err
		}
		return command.PrintList(a.Out, output, history.Items, command.WithCommonColumns(versionColumns(fn, aliases), false))
	})
}

func versionColumns(fn *v1.Function, aliases []alias) []command.Column[version] {
	return []command.Column[version]{
		command.NewColumn("SERVING", func(v version) any {
			if c := fn.Status.Canary; c != nil && c.Version == v.Name && c.Weight > 0 {
				return fmt.Sprint(c.Weight, "%")
			}
			return v.Name == fn.Status.Version
		}),
		command.NewColumn("DIGEST", func(v version) any { return fmt.Sprintf("%.19s", v.Spec.PackageDigest) }),
		command.NewColumn("ALIASES", func(v version) any {
			var names []string
			for _, al := range aliases {
				if al.Status.ResolvedVersion == v.Name || al.Status.SecondaryVersion == v.Name {
					names = append(names, al.Name)
				}
			}
			return strings.Join(names, ",")
		}),
		command.NewColumn("PUBLISHED", func(v version) any {
			if description, published := v.Annotations[v1.PublishedAnnotation]; published {
				return cmp.Or(description, "yes")
			}
			return ""
		}),
	}
}

func printVersionCode(ctx context.Context, a *command.App, fn *v1.Function, name string) error {
	v, err := command.Find[version](ctx, a, kind.VersionName(fn.Name, name))
	switch {
	case err != nil:
		return err
	case v == nil || v.Spec.FunctionUID != fn.UID:
		return fmt.Errorf("%s has no version %s; see 'stoke fn versions %s'", kind.Title(fn), name, fn.Name)
	case kind.IsContainer(&v.Spec.Snapshot):
		return fmt.Errorf("%s belongs to a container function, and its code is in its image", kind.Title(v))
	}
	content, err := a.Client.OpenArchive(ctx, fn.Namespace, blob.Sum(v.Spec.PackageDigest))
	if err != nil {
		return err
	}
	return a.SaveDownload(content, "")
}

func newRollbackCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Go back to an earlier version's code and settings",
		Long: "Go back to an earlier version's code and settings. The default is the version that served before the current version.\n" +
			"If a newer version is failing or still being released, the default is to abandon it and keep the serving version.\nScaling settings, Secrets and ConfigMaps stay as they are.",
		Example: "  stoke fn rollback hello\n  stoke fn rollback hello --to 3\n  stoke fn rollback hello --alias prod",
	}
	to := cmd.Flags().String("to", "", "the version, by name or number")
	aliasName := cmd.Flags().String("alias", "", "move this alias back, and leave the function as it is")
	return command.RunWithObject(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if *aliasName != "" {
			return rollbackAlias(ctx, a, fn, *aliasName, *to)
		}
		spec := v1.ReleaseSpec{Subject: v1.FunctionSubjectPrefix + fn.Name, Rollback: &v1.Rollback{To: *to}}
		release, err := a.Session().Release(ctx, fn.Namespace, spec, remote.FollowCanary)
		if err != nil {
			return err
		}
		if serving := release.Spec.Rollback.To; serving == fn.Status.Version {
			a.Notef("%s is back to %s, which never stopped serving", kind.Title(fn), serving)
		} else {
			a.Notef("%s rolled back from %s to %s", kind.Title(fn), fn.Status.Version, serving)
		}
		return nil
	})
}

func rollbackAlias(ctx context.Context, a *command.App, fn *v1.Function, name, to string) error {
	moved, err := remote.Update(ctx, a.Session().Quiet(), name, func(al alias) error {
		if al.Spec.FunctionName != fn.Name {
			return fmt.Errorf("%s belongs to function %s", kind.Title(al), al.Spec.FunctionName)
		}
		if condition.Ready(al).IsFalse() {
			// The alias failed to move, so by default the move is abandoned.
			to = cmp.Or(to, al.Status.ResolvedVersion)
		}
		to = cmp.Or(to, al.Status.PreviousVersion)
		if to == "" {
			return fmt.Errorf("%s has never been moved; name a version with --to", kind.Title(al))
		}
		al.Spec = v1.FunctionAliasSpec{FunctionName: fn.Name, Version: kind.VersionName(fn.Name, to)}
		return nil
	})
	if err == nil {
		err = a.Session().AwaitReady(ctx, remote.Strict, moved)
	}
	if err == nil {
		a.Notef("%s rolled back to %s", kind.Title(moved), moved.Spec.Version)
	}
	return err
}

func newPublishCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "publish NAME",
		Short:   "Mark the serving version as published, and print its name",
		Example: "  stoke fn publish hello --description 'faster checkout' --alias prod",
	}
	description := cmd.Flags().String("description", "", "a description of the version, which 'stoke fn versions' shows")
	aliasName := cmd.Flags().String("alias", "", "an alias to point at the version; it is created if it does not exist")
	return command.RunWithObject(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		// The alias is validated before anything is published, so its version is a placeholder until then.
		newAlias := &v1.FunctionAlias{
			ObjectMeta: a.Session().Meta(*aliasName),
			Spec:       v1.FunctionAliasSpec{FunctionName: fn.Name, Version: fn.Name + "-v1"},
		}
		if *aliasName != "" {
			if err := remote.Validate(newAlias); err != nil {
				return err
			}
			stored, err := command.Find[alias](ctx, a, *aliasName)
			if err != nil {
				return err
			}
			if stored != nil && stored.Spec.FunctionName != fn.Name {
				return fmt.Errorf("%s belongs to function %s; choose another name, because alias names are unique in a namespace", kind.Title(stored), stored.Spec.FunctionName)
			}
		}
		if err := a.Session().AwaitReady(ctx, remote.Strict, fn); err != nil {
			return err
		}
		published, err := a.Client.PublishVersion(ctx, fn.Namespace, fn.Name, *description)
		if err != nil {
			return err
		}
		fmt.Fprintln(a.Out, published.Name)
		if *aliasName == "" {
			return nil
		}
		newAlias.Spec.Version = published.Name
		return putAlias(ctx, a, newAlias)
	})
}

// putAlias creates an alias, or gives the stored alias of that name the same spec. It waits until the alias is in effect.
func putAlias(ctx context.Context, a *command.App, wanted alias) error {
	stored, err := remote.Update(ctx, a.Session(), wanted.Name, func(al alias) error {
		al.Spec = wanted.Spec
		return nil
	})
	if apierrors.IsNotFound(err) {
		return a.CreateAndAwait(ctx, wanted)
	}
	if err != nil {
		return err
	}
	return a.Session().AwaitReady(ctx, remote.Strict, stored)
}

func newGCVersionsCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "gc-versions NAME",
		Short:   "Delete old versions now, except versions that are still referred to",
		Example: "  stoke fn gc-versions hello --keep 2",
	}
	keep := cmd.Flags().Int("keep", 0, "how many of the newest versions to keep (default: the function's --retain-versions)")
	return command.RunWithObject(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if *keep < 1 && cmd.Flags().Changed("keep") {
			return command.Usagef("--keep must be at least 1")
		}
		deleted, err := a.Client.DeleteOldVersions(ctx, fn.Namespace, fn.Name, *keep)
		for _, name := range deleted {
			a.Notef("version %s deleted", name)
		}
		if err == nil && len(deleted) == 0 {
			a.Notef("function %s has no versions to delete", fn.Name)
		}
		return err
	})
}
