// Package packages implements the package and archive commands, and the flags that give a package its code.
package packages

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

var packageColumns = []command.Column[*v1.Package]{
	command.NewColumn("BUILD_STATUS", func(p *v1.Package) any { return p.Status.BuildStatus }),
	command.NewColumn("ENV", func(p *v1.Package) any { return p.Spec.Environment.Name }),
	command.NewWideColumn("DIGEST", func(p *v1.Package) any { return p.Status.ContentHash }),
}

// NewCommand returns the package group.
func NewCommand(a *command.App) *cobra.Command {
	return command.NewGroup("package", "Manage code that functions share", []string{"pkg"},
		a.WithDraftFlags(newCreateCommand(a)),
		newUpdateCommand(a),
		newListCommand(a),
		newDeleteCommand(a),
		newInfoCommand(a),
		newRebuildCommand(a),
		newDownloadCommand(a, "getdeploy", "deployment", func(p *v1.Package) *v1.Archive { return &p.Spec.Deployment }),
		newDownloadCommand(a, "getsrc", "source", func(p *v1.Package) *v1.Archive { return &p.Spec.Source }),
		command.NewWait[*v1.Package](a))
}

func newCreateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create [NAME]",
		Short:   "Create a package, and print its name",
		Example: "  stoke pkg create shop --env node --deploy 'shop/*'",
	}
	nameOf := command.AddNameFlag(cmd, "package")
	codeFlags := AddCodeFlags(cmd.Flags())
	environment := cmd.Flags().String("env", "", "the environment (default: a built-in environment, chosen by file extension)")
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		}
		if !codeFlags.HasCode() {
			return command.Usagef("give the code with --code, --sourcearchive or --deployarchive")
		}
		if name == "" {
			name = "package-" + uuid.NewString()
		}
		change, err := codeFlags.Upload(ctx, a)
		if err != nil {
			return err
		}
		pkg, err := change.NewPackage(a, name, *environment)
		if err != nil {
			return err
		}
		if a.Draft.Enabled() {
			return a.CreateAndAwait(ctx, pkg)
		}
		created, err := a.Session().Create(ctx, pkg)
		if err != nil {
			return err
		}
		fmt.Fprintln(a.Out, name)
		return a.Session().AwaitReadyWithUsers(ctx, remote.Lenient, created)
	})
	return cmd
}

func newUpdateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Change a package, and release new versions of its functions",
		Example: "  stoke pkg update shop --deploy 'shop/*' --force",
	}
	codeFlags := AddCodeFlags(cmd.Flags())
	settings := command.NewSettings[*v1.Package](cmd.Flags())
	settings.String("env", "the environment", func(p *v1.Package) *string { return &p.Spec.Environment.Name })
	cmd.Flags().BoolP("force", "f", false, "ignored; accepted for compatibility with Fission")
	return command.RunWithObject(a, cmd, func(ctx context.Context, pkg *v1.Package) error {
		if !codeFlags.AnyGiven() && !settings.AnyGiven() {
			return command.ErrNothingToUpdate
		}
		change, err := codeFlags.Upload(ctx, a)
		if err != nil {
			return err
		}
		pkg, err = remote.Update(ctx, a.Session(), pkg.Name, func(pkg *v1.Package) error {
			if err := settings.Apply(pkg); err != nil {
				return err
			}
			return change.Apply(pkg)
		})
		if err != nil {
			return err
		}
		return a.Session().AwaitReadyWithUsers(ctx, remote.Strict, pkg)
	})
}

func newInfoCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "info NAME",
		Aliases: []string{"get"},
		Short:   "Show a package, and the log of its build",
		Example: "  stoke pkg info shop",
	}
	output := command.AddFormatFlag(cmd)
	return command.RunWithObject(a, cmd, func(_ context.Context, pkg *v1.Package) error {
		err := command.PrintObject(a.Out, output, pkg, packageColumns)
		log := pkg.Status.BuildLog
		hasUnprintedLog := !output.IsStructured() && log != "" && log != condition.Ready(pkg).Message
		if err == nil && hasUnprintedLog {
			_, err = fmt.Fprint(a.Out, "Build log:\n", command.Printable(log))
		}
		return err
	})
}

func newRebuildCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rebuild NAME",
		Short:   "Build a package's source again, and release new versions of its functions",
		Example: "  stoke pkg rebuild shop",
	}
	return command.RunWithObject(a, cmd, func(ctx context.Context, pkg *v1.Package) error {
		if err := a.Client.Rebuild(ctx, pkg.Namespace, pkg.Name); err != nil {
			return err
		}
		return a.Session().AwaitReadyWithUsers(ctx, remote.Strict, pkg)
	})
}

// filterUnused returns the packages that no function in a namespace uses, and that no running release has staged.
func filterUnused(ctx context.Context, a *command.App, namespace string, packages []*v1.Package) ([]*v1.Package, error) {
	functions, err := remote.List[*v1.Function](ctx, a.Session(), namespace)
	if err != nil {
		return nil, err
	}
	used := sets.New[store.Key]()
	for _, fn := range functions {
		used.Insert(store.SameNamespace(fn, fn.Spec.Package.PackageRef.Name))
	}
	return slices.DeleteFunc(packages, func(pkg *v1.Package) bool { return used.Has(store.KeyOf(pkg)) || kind.IsStaged(pkg) }), nil
}

func newListCommand(a *command.App) *cobra.Command {
	var orphan bool
	var status string
	cmd := command.NewList(a, packageColumns, func(ctx context.Context, namespace string, found []*v1.Package) ([]*v1.Package, error) {
		found = slices.DeleteFunc(found, func(pkg *v1.Package) bool { return status != "" && !strings.EqualFold(pkg.Status.BuildStatus, status) })
		if orphan {
			return filterUnused(ctx, a, namespace, found)
		}
		return found, nil
	})
	cmd.Flags().BoolVar(&orphan, "orphan", false, "list only packages that no function uses")
	cmd.Flags().StringVar(&status, "status", "", "list only packages with this build status")
	return cmd
}

func newDeleteCommand(a *command.App) *cobra.Command {
	var orphan bool
	cmd := command.NewDelete(a, func(ctx context.Context) ([]*v1.Package, error) {
		if !orphan {
			return nil, command.ErrNoSelection
		}
		packages, err := remote.List[*v1.Package](ctx, a.Session(), a.Namespace)
		if err != nil {
			return nil, err
		}
		return filterUnused(ctx, a, a.Namespace, packages)
	})
	cmd.Flags().BoolVar(&orphan, "orphan", false, "if no name is given, delete every package that no function uses")
	return cmd
}

func newDownloadCommand(a *command.App, verb, noun string, archiveOf func(*v1.Package) *v1.Archive) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " NAME",
		Short:   "Download a package's " + noun + " archive",
		Example: "  stoke pkg " + verb + " shop -o shop.zip",
	}
	output := cmd.Flags().StringP("output", "o", "", "the file to write (default stdout)")
	return command.RunWithObject(a, cmd, func(ctx context.Context, pkg *v1.Package) error {
		content, err := a.Session().OpenCode(ctx, pkg, archiveOf(pkg))
		if err != nil {
			return err
		}
		return a.SaveDownload(content, *output)
	})
}
