package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

var packageColumns = []column[*v1.Package]{
	{"BUILD_STATUS", false, func(p *v1.Package) any { return p.Status.BuildStatus }},
	{"ENV", false, func(p *v1.Package) any { return p.Spec.Environment.Name }},
	{"DIGEST", true, func(p *v1.Package) any { return p.Status.ContentHash }},
}

func (a *app) packageCommands() *cobra.Command {
	return group("package", "Manage code that functions share", []string{"pkg"},
		a.draftable(a.createPackage()), a.updatePackage(), a.listPackages(), a.deletePackage(),
		a.packageInfo(), a.rebuildPackage(),
		a.getArchive("getdeploy", "deployment", func(p *v1.Package) *v1.Archive { return &p.Spec.Deployment }),
		a.getArchive("getsrc", "source", func(p *v1.Package) *v1.Archive { return &p.Spec.Source }),
		waitCommand[*v1.Package](a))
}

func (a *app) createPackage() *cobra.Command {
	cmd := &cobra.Command{Use: "create [NAME]", Short: "Create a package, and print its name", Example: "  stoke pkg create shop --env node --deploy 'shop/*'"}
	nameOf, codeFlags := nameFlag(cmd, "package"), newCodeFlags(cmd.Flags())
	environment := cmd.Flags().String("env", "", "the environment (default: a built-in one, by file extension)")
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		} else if !codeFlags.hasCode() {
			return usagef("give the code with --code, --sourcearchive or --deployarchive")
		}
		if name == "" {
			name = "package-" + uuid.NewString()
		}
		change, err := codeFlags.send(ctx, a)
		if err != nil {
			return err
		}
		pkg, err := change.newPackage(a, name, *environment)
		if err != nil {
			return err
		}
		if a.draft.on() {
			return a.createAndSettle(ctx, pkg)
		}
		created, err := a.create(ctx, pkg)
		if err != nil {
			return err
		}
		fmt.Fprintln(a.out, name)
		return a.settleWithUsers(ctx, lenient, created[0])
	})
	return cmd
}

func (a *app) updatePackage() *cobra.Command {
	cmd := &cobra.Command{Use: "update NAME", Short: "Change a package, and roll its functions", Example: "  stoke pkg update shop --deploy 'shop/*' --force"}
	codeFlags, s := newCodeFlags(cmd.Flags()), newSettings[*v1.Package](cmd.Flags())
	s.text("env", "the environment", func(p *v1.Package) *string { return &p.Spec.Environment.Name })
	cmd.Flags().BoolP("force", "f", false, "accepted for Fission's sake: naming a shared package is enough")
	return runOn(a, cmd, func(ctx context.Context, pkg *v1.Package) error {
		if !codeFlags.given() && !s.given() {
			return errNothingToUpdate
		}
		change, err := codeFlags.send(ctx, a)
		if err != nil {
			return err
		}
		pkg, err = update(ctx, a, pkg.Name, func(pkg *v1.Package) error {
			if err := s.apply(pkg); err != nil {
				return err
			}
			return change.apply(pkg)
		})
		if err != nil {
			return err
		}
		return a.settleWithUsers(ctx, strict, pkg)
	})
}

func (a *app) packageInfo() *cobra.Command {
	cmd := &cobra.Command{Use: "info NAME", Aliases: []string{"get"}, Short: "Show a package, and the log of its build", Example: "  stoke pkg info shop"}
	output := formatFlag(cmd)
	return runOn(a, cmd, func(_ context.Context, pkg *v1.Package) error {
		err := printObject(a.out, output, pkg, packageColumns)
		if log := pkg.Status.BuildLog; err == nil && !output.structured() && log != "" && log != condition.Ready(pkg).Message {
			_, err = fmt.Fprint(a.out, "Build log:\n", printable(log))
		}
		return err
	})
}

func (a *app) rebuildPackage() *cobra.Command {
	cmd := &cobra.Command{Use: "rebuild NAME", Short: "Build a package's source again, and roll its functions", Example: "  stoke pkg rebuild shop"}
	return runOn(a, cmd, func(ctx context.Context, pkg *v1.Package) error {
		if err := a.client.Rebuild(ctx, pkg.Namespace, pkg.Name); err != nil {
			return err
		}
		return a.settleWithUsers(ctx, strict, pkg)
	})
}

// orphans narrows packages to those that no function uses.
func (a *app) orphans(ctx context.Context, namespace string, packages []*v1.Package) ([]*v1.Package, error) {
	functions, err := list[*v1.Function](ctx, a, namespace)
	if err != nil {
		return nil, err
	}
	used := sets.New[store.Key]()
	for _, fn := range functions {
		used.Insert(store.Beside(fn, fn.Spec.Package.PackageRef.Name))
	}
	return slices.DeleteFunc(packages, func(pkg *v1.Package) bool { return used.Has(store.KeyOf(pkg)) }), nil
}

func (a *app) listPackages() *cobra.Command {
	var orphan bool
	var status string
	cmd := listCommand(a, packageColumns, func(ctx context.Context, namespace string, found []*v1.Package) ([]*v1.Package, error) {
		found = slices.DeleteFunc(found, func(pkg *v1.Package) bool { return status != "" && !strings.EqualFold(pkg.Status.BuildStatus, status) })
		if orphan {
			return a.orphans(ctx, namespace, found)
		}
		return found, nil
	})
	cmd.Flags().BoolVar(&orphan, "orphan", false, "list only those that no function uses")
	cmd.Flags().StringVar(&status, "status", "", "list only those with this build status")
	return cmd
}

func (a *app) deletePackage() *cobra.Command {
	var orphan bool
	cmd := deleteCommand(a, func(ctx context.Context) ([]*v1.Package, error) {
		if !orphan {
			return nil, errNoChoice
		}
		packages, err := list[*v1.Package](ctx, a, a.namespace)
		if err != nil {
			return nil, err
		}
		return a.orphans(ctx, a.namespace, packages)
	}, nil)
	cmd.Flags().BoolVar(&orphan, "orphan", false, "with no name, delete all that no function uses")
	return cmd
}

func (a *app) getArchive(verb, noun string, which func(*v1.Package) *v1.Archive) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: "Download a package's " + noun + " archive", Example: "  stoke pkg " + verb + " shop -o shop.zip"}
	output := cmd.Flags().StringP("output", "o", "", "the file to write (default stdout)")
	return runOn(a, cmd, func(ctx context.Context, pkg *v1.Package) error {
		content, err := a.openCode(ctx, pkg, which(pkg))
		if err != nil {
			return err
		}
		return a.save(content, *output)
	})
}
