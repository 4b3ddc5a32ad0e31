package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

func (a *app) specCommands() *cobra.Command {
	return group("spec", "Keep an application's resources in a directory, and apply them together", []string{"specs"},
		a.initSpecs(), a.validateSpecs(), a.applySpecs(), a.listSpecs(), a.destroySpecs())
}

const defaultSpecDir = "specs"

// directoryFlags returns what makes a directory as the flags describe it, unread.
func (a *app) directoryFlags(cmd *cobra.Command) func() *spec.Directory {
	flags := cmd.Flags()
	path := flags.String("specdir", defaultSpecDir, "the spec directory")
	ignoreFile := flags.String("specignore", ".specignore", "the file in it that names files to skip, as .gitignore does")
	force := flags.Bool("force-namespace", false, "use the current namespace, even for resources that name another")
	return func() *spec.Directory {
		return &spec.Directory{Path: *path, IgnoreFile: *ignoreFile, Set: spec.Set{Namespace: a.namespace, ForceNamespace: *force}}
	}
}

const specReadme = `These files describe an application for Stoke.

  stoke spec apply             creates or updates all of it
  stoke fn create ... --spec   adds a function; the other create commands take --spec too
  stoke spec destroy           deletes it

Keep the uid in fission-deployment-config.yaml: it is how Stoke knows what came from here.
`

func (a *app) initSpecs() *cobra.Command {
	cmd := &cobra.Command{Use: "init", Short: "Make a spec directory", Example: "  stoke spec init --name shop", Args: atMost(0)}
	directory := a.directoryFlags(cmd)
	name := cmd.Flags().String("name", "", "the application's name (default: that of the directory above)")
	uid := cmd.Flags().String("deployid", "", "its identity (default: a new UUID)")
	cmd.RunE = func(*cobra.Command, []string) error {
		a.chooseNamespace()
		dir := directory()
		if err := dir.Read(); dir.Config.UID != "" {
			return fmt.Errorf("%s is a spec directory already", dir.Path)
		} else if !errors.Is(err, spec.ErrNoConfig) {
			return err
		}
		root, err := filepath.Abs(dir.Root())
		if err != nil {
			return err
		}
		config, err := yaml.Marshal(spec.NewConfig(cmp.Or(*name, filepath.Base(root)), cmp.Or(*uid, uuid.NewString())))
		if err = cmp.Or(err, os.MkdirAll(dir.Path, 0o755)); err != nil {
			return err
		}
		if err := writeNew(filepath.Join(dir.Path, "README"), []byte(specReadme), 0o644); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
		if err := writeNew(filepath.Join(dir.Path, "fission-deployment-config.yaml"), config, 0o644); err != nil {
			return err
		}
		a.notef("spec directory %s created", dir.Path)
		return nil
	}
	return cmd
}

// writeNew writes a file that must not exist.
func writeNew(path string, data []byte, mode os.FileMode) error {
	if _, err := os.Lstat(path); err == nil {
		return reworded{os.ErrExist, path + " already exists"}
	}
	return writeWhole(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// applied returns the objects that a test is true of, of the kinds that a directory can hold.
func (a *app) applied(ctx context.Context, test func(v1.Object) bool) (objects []v1.Object, err error) {
	for _, k := range kind.All {
		if k == kind.FunctionVersion {
			continue
		}
		found, err := a.listKind(ctx, k, client.AllNamespaces)
		if err != nil {
			return nil, err
		}
		objects = append(objects, slices.DeleteFunc(found, func(obj v1.Object) bool { return !test(obj) })...)
	}
	return objects, nil
}

func (a *app) listSpecs() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List what a spec directory has applied", Example: "  stoke spec list -o wide", Args: atMost(0)}
	directory, output := a.directoryFlags(cmd), formatFlag(cmd)
	uid := cmd.Flags().String("deployid", "", "list by this identity, in every namespace, and read no directory")
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "list what it applied with another current namespace too")
	cmd.RunE = a.run(func(ctx context.Context, _ []string) error {
		dir := directory()
		if dir.Config.UID = *uid; *uid == "" {
			if err := dir.Read(); dir.Config.UID == "" {
				return err
			}
		}
		objects, err := a.applied(ctx, func(obj v1.Object) bool {
			return dir.Owns(obj) || ((*all || *uid != "") && spec.Owner(obj).UID == dir.Config.UID)
		})
		if err != nil {
			return err
		}
		kinds := []column[v1.Object]{{"KIND", false, func(obj v1.Object) any { return kind.Of(obj).Noun }}}
		return printList(a.out, output, objects, withCommonColumns(kinds, true))
	})
	return cmd
}

func (a *app) destroySpecs() *cobra.Command {
	cmd := &cobra.Command{
		Use: "destroy", Short: "Delete a spec directory's resources", Example: "  stoke spec destroy --force", Args: atMost(0),
		Long: "Delete the resources that a spec directory defines and has applied.\nNamesakes that came from elsewhere stay.",
	}
	directory, dryRun := a.directoryFlags(cmd), dryRunFlag(cmd)
	force := cmd.Flags().BoolP("force", "f", false, "also delete what it applied and no longer defines")
	cmd.RunE = a.run(func(ctx context.Context, _ []string) error {
		dir := directory()
		if err := dir.Read(); err != nil && (!*force || dir.Config.UID == "") {
			return err
		}
		doomed, err := a.applied(ctx, func(obj v1.Object) bool {
			defined := dir.Find(kind.Of(obj), store.KeyOf(obj)) != nil
			if defined && !dir.Owns(obj) {
				a.warnf("%s stays: this directory did not apply it", qualified(obj))
			} else if !defined && dir.Owns(obj) && !*force {
				a.warnf("%s stays: the directory does not define it there; add --force or --force-namespace", qualified(obj))
			}
			return dir.Owns(obj) && (defined || *force)
		})
		switch {
		case err != nil:
			return err
		case len(doomed) == 0:
			a.notef("there is nothing to delete")
		case *dryRun:
			return a.printDiffs(removals(doomed))
		}
		return a.deleteAll(ctx, doomed)
	})
	return cmd
}

func removals(objects []v1.Object) (steps []step) {
	for _, obj := range objects {
		steps = append(steps, step{live: obj})
	}
	return steps
}

// deleteAll deletes objects from the last to the first. One that something else uses stays, and is reported.
func (a *app) deleteAll(ctx context.Context, objects []v1.Object) (failed error) {
	for _, obj := range slices.Backward(objects) {
		if err := a.client.Like(obj).Delete(ctx, obj.GetName(), client.DeleteOptions{}); err == nil {
			a.notef("%s deleted", title(obj))
		} else if apierrors.IsConflict(err) {
			inUse, _, _ := strings.Cut(err.Error(), ";") // what follows is about the flags of delete
			failed = errors.Join(failed, errors.New(inUse+", so it stays"))
		} else if !apierrors.IsNotFound(err) {
			return errors.Join(failed, err)
		}
	}
	return failed
}
