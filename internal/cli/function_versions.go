package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/blob"
)

type version = *v1.FunctionVersion

// versionsOf lists a function's, oldest first.
func (a *app) versionsOf(ctx context.Context, fn *v1.Function) ([]version, error) {
	found, err := a.client.FunctionVersions(fn.Namespace).List(ctx, client.ListOptions{LabelSelector: v1.FunctionLabel + "=" + fn.Name})
	versions := slices.DeleteFunc(found.Items, func(v version) bool { return v.Spec.FunctionUID != fn.UID })
	slices.SortFunc(versions, func(x, y version) int { return cmp.Compare(x.Spec.Sequence, y.Spec.Sequence) })
	return versions, err
}

func (a *app) functionVersions() *cobra.Command {
	cmd := &cobra.Command{Use: "versions NAME", Short: "List a function's versions", Example: "  stoke fn versions hello"}
	output := formatFlag(cmd)
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		versions, err := a.versionsOf(ctx, fn)
		aliases, aliasesErr := list[alias](ctx, a, fn.Namespace)
		if err = cmp.Or(err, aliasesErr); err != nil {
			return err
		}
		return printList(a.out, output, versions, withCommonColumns([]column[version]{
			{"SERVING", false, func(v version) any {
				if c := fn.Status.Canary; c != nil && c.Version == v.Name && c.Weight > 0 {
					return fmt.Sprint(c.Weight, "%")
				}
				return v.Name == fn.Status.Version
			}},
			{"DIGEST", false, func(v version) any { return fmt.Sprintf("%.19s", v.Spec.PackageDigest) }},
			{"ALIASES", false, func(v version) any {
				var names []string
				for _, each := range aliases {
					if each.Status.ResolvedVersion == v.Name || each.Status.SecondaryVersion == v.Name {
						names = append(names, each.Name)
					}
				}
				return strings.Join(names, ",")
			}},
			{"PUBLISHED", false, func(v version) any {
				if description, published := v.Annotations[v1.PublishedAnnotation]; published {
					return cmp.Or(description, "yes")
				}
				return ""
			}},
		}, false))
	})
}

func (a *app) printVersionCode(ctx context.Context, fn *v1.Function, name string) error {
	v, err := find[version](ctx, a, kind.VersionName(fn.Name, name))
	switch {
	case err != nil:
		return err
	case v == nil || v.Spec.FunctionUID != fn.UID:
		return fmt.Errorf("%s has no version %s; see 'stoke fn versions %s'", title(fn), name, fn.Name)
	case kind.IsContainer(&v.Spec.Snapshot):
		return fmt.Errorf("%s is of a container function, and its code is in its image", title(v))
	}
	content, err := a.client.OpenArchive(ctx, fn.Namespace, blob.Sum(v.Spec.PackageDigest))
	if err != nil {
		return err
	}
	return a.save(content, "")
}

func (a *app) rollbackFunction() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback NAME", Short: "Go back to an earlier version's code and settings",
		Long: "Go back to an earlier version's code and settings: by default to the one that served before.\n" +
			"If a later version is failing or on its way, that is given up and the one that serves stays.\nScaling settings, Secrets and ConfigMaps stay as they are.",
		Example: "  stoke fn rollback hello\n  stoke fn rollback hello --to 3\n  stoke fn rollback hello --alias prod",
	}
	to := cmd.Flags().String("to", "", "the version, by name or number")
	aliasName := cmd.Flags().String("alias", "", "move this alias back, and leave the function as it is")
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if *aliasName != "" {
			return a.rollbackAlias(ctx, fn, *aliasName, *to)
		}
		now, err := a.rollback(ctx, fn, *to)
		if err == nil && now == fn.Status.Version {
			a.notef("%s is back to %s, which went on serving", title(fn), now)
		} else if err == nil {
			a.notef("%s rolled back from %s to %s", title(fn), fn.Status.Version, now)
		}
		return err
	})
}

// rollback returns the version that serves once it is over.
func (a *app) rollback(ctx context.Context, fn *v1.Function, to string) (string, error) {
	fn, err := a.client.Rollback(ctx, fn.Namespace, fn.Name, to)
	if err == nil {
		err = a.settle(ctx, strict, fn)
	}
	name, _, _ := strings.Cut(fn.Annotations[kind.RollbackAnnotation], " ")
	return name, err
}

func (a *app) rollbackAlias(ctx context.Context, fn *v1.Function, name, to string) error {
	moved, err := update(ctx, a.quietly(), name, func(al alias) error {
		if al.Spec.FunctionName != fn.Name {
			return fmt.Errorf("%s is of function %s", title(al), al.Spec.FunctionName)
		} else if condition.Ready(al).IsFalse() {
			to = cmp.Or(to, al.Status.ResolvedVersion) // which gives up the move
		}
		if to = cmp.Or(to, al.Status.PreviousVersion); to == "" {
			return fmt.Errorf("%s has never been moved; name a version with --to", title(al))
		}
		al.Spec = v1.FunctionAliasSpec{FunctionName: fn.Name, Version: kind.VersionName(fn.Name, to)}
		return nil
	})
	if err == nil {
		err = a.settle(ctx, strict, moved)
	}
	if err == nil {
		a.notef("%s rolled back to %s", title(moved), moved.Spec.Version)
	}
	return err
}

func (a *app) publishFunction() *cobra.Command {
	cmd := &cobra.Command{
		Use: "publish NAME", Short: "Mark the version that serves as published, and print its name",
		Example: "  stoke fn publish hello --description 'faster checkout' --alias prod",
	}
	description := cmd.Flags().String("description", "", "what 'fn versions' is to say of it")
	aliasName := cmd.Flags().String("alias", "", "an alias to create for it, or to move to it")
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		al := &v1.FunctionAlias{ObjectMeta: a.meta(*aliasName), Spec: v1.FunctionAliasSpec{FunctionName: fn.Name, Version: fn.Name + "-v1"}}
		if *aliasName != "" {
			stored, err := find[alias](ctx, a, *aliasName)
			if err = cmp.Or(check(al), err); err != nil {
				return err
			} else if stored != nil && stored.Spec.FunctionName != fn.Name {
				return fmt.Errorf("%s is of function %s; aliases share their namespace's names", title(stored), stored.Spec.FunctionName)
			} else if stored != nil {
				al.Labels, al.Annotations = stored.Labels, stored.Annotations
			}
		}
		if err := a.settle(ctx, strict, fn); err != nil {
			return err
		}
		v, err := a.client.PublishVersion(ctx, fn.Namespace, fn.Name, *description)
		if err != nil {
			return err
		}
		if fmt.Fprintln(a.out, v.Name); *aliasName == "" {
			return nil
		}
		al.Spec.Version = v.Name
		stored, err := a.put(ctx, al)
		if err != nil {
			return err
		}
		return a.settle(ctx, strict, stored)
	})
}

func (a *app) collectVersions() *cobra.Command {
	cmd := &cobra.Command{
		Use: "gc-versions NAME", Short: "Delete old versions now, but for those that something points at",
		Example: "  stoke fn gc-versions hello --keep 2",
	}
	keep := cmd.Flags().Int("keep", 0, "how many of the newest to keep (default: the function's --retain-versions)")
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if *keep < 1 && cmd.Flags().Changed("keep") {
			return usagef("--keep must be at least 1")
		}
		ensure(&fn.Spec.Versioning).Default()
		versions, err := a.versionsOf(ctx, fn)
		for _, v := range versions[:max(0, len(versions)-cmp.Or(*keep, fn.Spec.Versioning.Retain))] {
			if failed := a.delete(ctx, v, client.DeleteOptions{}); !apierrors.IsConflict(failed) && !apierrors.IsNotFound(failed) {
				err = errors.Join(err, failed)
			}
		}
		return err
	})
}
