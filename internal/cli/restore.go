package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/dump"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Load a dump", Args: oneFile,
		Long: "Load a file from 'stoke dump'. Resources of the same names are overwritten, and others stay.\n" +
			"With -n, a dump of one namespace goes into that one. Nothing is written if the file is damaged.",
		Example: "  stoke restore backup.zip --dry-run\n  stoke restore laptop.zip --kube-context prod -n shop",
	}
	dryRun := dryRunFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		f, size, err := openSized(args[0])
		if err != nil {
			return err
		}
		defer f.Close()
		d, err := dump.Open(f, size)
		if err != nil {
			return fmt.Errorf("%s %w", args[0], err)
		}
		for _, name := range d.Skipped {
			a.warnf("%s is of a kind that Stoke does not run, and is skipped", printable(name))
		}
		r := &restoration{app: a, dump: d, history: map[store.Key][]*v1.FunctionVersion{}}
		if err := r.plan(ctx, args[0]); err != nil {
			return err
		} else if *dryRun {
			return a.printDiffs(r.steps)
		}
		return r.restore(ctx)
	})
	return cmd
}

// A restoration is a dump on its way into a server.
type restoration struct {
	*app
	dump  *dump.Dump
	steps []step
	// history has each function's versions.
	history map[store.Key][]*v1.FunctionVersion
}

func (r *restoration) plan(ctx context.Context, file string) (err error) {
	all := r.dump.Objects
	if r.flags.Changed("namespace") {
		if i := slices.IndexFunc(all, func(obj v1.Object) bool { return obj.GetNamespace() != all[0].GetNamespace() }); i >= 0 {
			return usagef("-n moves a dump of one namespace, and this has %s and %s; take one with 'stoke dump -n'", all[0].GetNamespace(), all[i].GetNamespace())
		}
		for _, obj := range all {
			spec.Move(obj, r.namespace)
		}
	}
	var objects []v1.Object
	for _, obj := range all {
		if version, ok := obj.(*v1.FunctionVersion); ok {
			function := store.Beside(version, version.Spec.FunctionName)
			r.history[function] = append(r.history[function], version)
		} else {
			objects = append(objects, obj)
		}
	}
	r.steps, err = r.app.plan(ctx, objects, func(v1.Object, string) string { return file })
	return err
}

// takesHistory reports whether a step is for a function that is new here, or was in a restore that was cut short.
func (r *restoration) takesHistory(s step) bool {
	fn, ok := s.want.(*v1.Function)
	return ok && (s.live == nil || s.live.GetAnnotations()[kind.RestoringAnnotation] != "") &&
		slices.ContainsFunc(r.history[store.KeyOf(fn)], func(v *v1.FunctionVersion) bool { return v.Name == fn.Status.Version })
}

func (r *restoration) restore(ctx context.Context) error {
	sent := map[store.Key]bool{}
	var first, rest []step
	for _, s := range r.steps {
		holders := []v1.Object{s.want}
		if r.takesHistory(s) {
			for _, version := range r.history[store.KeyOf(s.want)] {
				holders = append(holders, version)
			}
		}
		if err := r.upload(ctx, holders, sent); err != nil {
			return fmt.Errorf("%s: %w", qualified(s.want), err)
		}
		if kind.Of(s.want).PrecedesFunctions() {
			first = append(first, s)
		} else {
			rest = append(rest, s)
		}
	}

	quiet := r.quietly()
	written, err := quiet.carryOut(ctx, first)
	if err != nil {
		return err
	}
	for _, s := range rest {
		if r.takesHistory(s) {
			err = r.restoreHistory(ctx, s.want.(*v1.Function))
		} else if kind.Of(s.want) != kind.Function {
			err = r.checkPin(ctx, s.want)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", qualified(s.want), err)
		}
	}
	more, err := quiet.carryOut(ctx, rest)
	if err != nil {
		return err
	}
	written = append(slices.DeleteFunc(written, func(obj v1.Object) bool { return kind.Of(obj) == kind.Function }), more...)
	r.notef("restored %s", tally(written))
	if err := r.settle(ctx, lenient, written...); err != nil {
		return fmt.Errorf("all is restored, but not all is in effect:\n%w", err)
	}
	return nil
}

func (r *restoration) upload(ctx context.Context, holders []v1.Object, sent map[store.Key]bool) error {
	for _, obj := range holders {
		for _, sum := range kind.Archives(obj) {
			if sent[store.Beside(obj, sum)] || !r.dump.Has(sum) {
				continue
			}
			content, size, err := r.dump.Archive(sum)
			if err != nil {
				return err
			}
			_, err = r.app.upload(ctx, obj.GetNamespace(), content, size)
			if err = errors.Join(err, content.Close()); err != nil {
				return err
			}
			sent[store.Beside(obj, sum)] = true
		}
	}
	return nil
}

// restoreHistory creates a function on hold, and gives it its versions. Writing it as it was dumped lifts the hold.
func (r *restoration) restoreHistory(ctx context.Context, dumped *v1.Function) error {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	held, functions := dumped.DeepCopy(), r.client.Functions(dumped.Namespace)
	metav1.SetMetaDataAnnotation(&held.ObjectMeta, kind.RestoringAnnotation, dumped.Status.Version)
	if _, err := r.quietly().put(ctx, held); err != nil {
		return err
	}
	// By the time that it has a status, the versions of a past namesake have gone.
	held, err := functions.Await(ctx, held.Name, func(fn *v1.Function) bool { return condition.Ready(fn).IsFalse() })
	if err != nil || condition.Ready(held).Reason != v1.ReasonVersionNotFound {
		return err // or it cannot run here, as is reported later
	}
	for _, version := range r.history[store.KeyOf(held)] {
		version.Spec.FunctionUID = held.UID
		versions := r.client.FunctionVersions(held.Namespace)
		if _, err := versions.Create(ctx, version); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		if _, err := versions.Await(ctx, version.Name, func(v *v1.FunctionVersion) bool { return condition.Ready(v).IsTrue() }); err != nil {
			return err
		}
	}
	_, err = functions.Await(ctx, held.Name, func(fn *v1.Function) bool { return fn.Status.Version == dumped.Status.Version })
	return err
}

// checkPin warns of an object that is pinned to a version whose name means other code here.
func (r *restoration) checkPin(ctx context.Context, obj v1.Object) error {
	for _, ref := range kind.References(obj) {
		for _, dumped := range r.history[store.Beside(obj, ref.Name)] {
			if ref.Kind != kind.Function || !kind.Uses(obj, kind.FunctionVersion, dumped.Name) {
				continue
			}
			live, err := r.live(ctx, dumped)
			if err != nil {
				return err
			} else if live != nil && live.(*v1.FunctionVersion).Spec.PackageDigest != dumped.Spec.PackageDigest {
				r.warnf("%s is pinned to %s, which is other code here than in the dump", qualified(obj), dumped.Name)
			}
		}
	}
	return nil
}
