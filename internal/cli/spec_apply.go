package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// applyOptions are the flags of spec apply.
type applyOptions struct {
	checks
	prune, wait, commitLabel bool
	dryRun                   *bool
}

func (a *app) applySpecs() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply", Short: "Make the server's resources what a spec directory says", Args: atMost(0),
		Long:    "Make the server's resources what a spec directory says, and wait until they are in effect.\nNothing is written unless all of it is valid.",
		Example: "  stoke spec apply\n  stoke spec apply --delete --dry-run\n  stoke spec apply --watch",
	}
	directory, flags, o := a.directoryFlags(cmd), cmd.Flags(), applyOptions{dryRun: dryRunFlag(cmd)}
	o.conflictFlag(cmd)
	flags.BoolVar(&o.references, "validation", true, "check that what the resources refer to exists")
	flags.BoolVar(&o.prune, "delete", false, "delete what this directory applied and no longer defines")
	flags.BoolVar(&o.wait, "wait", true, "wait for builds, and until the changes are in effect")
	flags.BoolVar(&o.commitLabel, "commitlabel", false, "label each resource with the git commit")
	watch := flags.Bool("watch", false, "apply again whenever a file changes")
	cmd.RunE = a.run(func(ctx context.Context, _ []string) error {
		if *watch {
			return a.watchSpecs(ctx, directory, o)
		}
		return a.applyApplication(ctx, &application{Directory: directory()}, o)
	})
	return cmd
}

func (a *app) watchSpecs(ctx context.Context, directory func() *spec.Directory, o applyOptions) error {
	root := directory().Root()
	changes, err := watchPath(root, nil)
	if err != nil {
		return pathError(err)
	}
	defer changes.close()
	for {
		p := &application{Directory: directory()}
		if err := a.applyApplication(ctx, p, o); err != nil && ctx.Err() == nil {
			a.fail(err)
		}
		for _, other := range slices.Compact(p.roots) {
			if err := changes.addTree(other); err != nil {
				return err
			}
		}
		a.notef("Watching for changes. Press Ctrl-C to stop.")
		if err := changes.next(ctx); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (a *app) applyApplication(ctx context.Context, p *application, o applyOptions) (err error) {
	defer p.discard()
	var extra labels.Set
	if o.commitLabel {
		if extra, err = commitLabel(ctx, p.Root()); err != nil {
			return err
		}
	}
	err = a.checkApplication(ctx, p, o.checks, func(obj v1.Object) { obj.SetLabels(labels.Merge(obj.GetLabels(), extra)) })
	var gone []v1.Object
	if err == nil && o.prune {
		gone, err = a.applied(ctx, func(obj v1.Object) bool { return p.Owns(obj) && p.Find(kind.Of(obj), store.KeyOf(obj)) == nil })
	}
	if err != nil {
		return err
	} else if *o.dryRun {
		return a.printDiffs(append(p.steps, removals(gone)...))
	}

	objects, changed, err := a.writeApplication(ctx, p)
	if err == nil {
		err = a.settleAndPrune(ctx, objects, gone, o.wait)
	}
	if err == nil && !changed && len(gone) == 0 {
		fmt.Fprintln(a.out, upToDate)
	}
	return err
}

func commitLabel(ctx context.Context, dir string) (labels.Set, error) {
	commit, err := exec.CommandContext(ctx, "git", "-C", dir, "describe", "--always", "--abbrev=40", "--exclude=*", "--dirty").Output()
	if err != nil {
		return nil, fmt.Errorf("--commitlabel needs git, and a commit in %s: %w", dir, err)
	}
	return labels.Set{"commit": strings.TrimSpace(string(commit))}, nil
}

// writeApplication uploads and writes what differs, and retries the builds that failed. It returns all that is to settle.
func (a *app) writeApplication(ctx context.Context, p *application) (objects []v1.Object, changed bool, err error) {
	var changing []step
	for _, s := range p.steps {
		live, _ := s.live.(*v1.Package)
		for _, c := range p.code[s.want] {
			if holds(live, c) {
				continue
			} else if err := a.deliver(ctx, s.want.GetNamespace(), c); err != nil {
				return nil, false, fmt.Errorf("%s: %w", p.Place(s.want, ""), err)
			}
		}
		if s.changes() {
			changing = append(changing, s)
		} else {
			objects = append(objects, s.live)
		}
	}
	written, err := a.carryOut(ctx, changing)
	if err != nil {
		return nil, false, err
	}
	for _, obj := range written {
		if !slices.ContainsFunc(objects, func(other v1.Object) bool { return other.GetUID() == obj.GetUID() }) {
			objects = append(objects, obj)
		}
	}
	slices.SortStableFunc(objects, kind.Compare)
	for _, obj := range objects {
		if err := a.retryBuild(ctx, obj); err != nil {
			return nil, false, err
		}
	}
	return objects, len(changing) > 0 || slices.ContainsFunc(objects, hasFailedBuild), nil
}

// settleAndPrune deletes the old only once the new works. Old routes go first, since they may hold new ones' paths.
func (a *app) settleAndPrune(ctx context.Context, objects, gone []v1.Object, wait bool) error {
	if !wait {
		return a.deleteAll(ctx, gone)
	} else if len(gone) == 0 {
		return a.settleAndLoad(ctx, lenient, objects)
	}
	objects = slices.DeleteFunc(objects, func(obj v1.Object) bool {
		return slices.ContainsFunc(gone, func(other v1.Object) bool { return other.GetUID() == obj.GetUID() })
	})
	objects, routes := partRoutes(objects)
	gone, goneRoutes := partRoutes(gone)
	if err := a.settleAndLoad(ctx, strict, objects); err != nil {
		return errors.Join(err, errors.New("nothing was deleted"))
	}
	if err := a.deleteAll(ctx, goneRoutes); err != nil {
		return err
	}
	// A conflict with one of those takes a moment to clear, and one that stays is reported below.
	clearing, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, t := range routes {
		_, _ = a.client.Like(t).Await(clearing, t.GetName(), func(t v1.Object) bool { return condition.Ready(t).Reason != v1.ReasonRouteConflict })
	}
	if err := a.settle(ctx, strict, routes...); err != nil {
		return err
	}
	return a.deleteAll(ctx, gone)
}

// settleAndLoad also loads the functions that have never been loaded: a first version has no trial.
func (a *app) settleAndLoad(ctx context.Context, mode strictness, objects []v1.Object) error {
	if err := a.settle(ctx, mode, objects...); err != nil {
		return err
	}
	errs := make([]error, len(objects))
	var loads errgroup.Group
	loads.SetLimit(3) // a pool's usual size
	for i, obj := range objects {
		if kind.Of(obj) != kind.Function {
			continue
		}
		loads.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, a.timeout)
			defer cancel()
			fn, err := a.client.Functions(obj.GetNamespace()).Get(ctx, obj.GetName())
			if err == nil && condition.Ready(fn).IsTrue() && !condition.Of(fn, v1.ConditionHealthy).IsTrue() {
				err = a.client.Load(ctx, fn.Namespace, fn.Name)
			}
			if err != nil {
				errs[i] = fmt.Errorf("%s: %w", title(obj), a.explainWait(err, obj))
			}
			return nil
		})
	}
	return errors.Join(append(errs, loads.Wait())...)
}

func partRoutes(objects []v1.Object) (others, routes []v1.Object) {
	for _, obj := range objects {
		if kind.Of(obj) == kind.HTTPTrigger {
			routes = append(routes, obj)
		} else {
			others = append(others, obj)
		}
	}
	return others, routes
}
