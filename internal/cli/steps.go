package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A step takes one object from what the server has to what is wanted. Either may be nil.
type step struct{ live, want v1.Object }

// plan compares objects with the server's, and refuses the changes that it would. place says where a field was written.
func (a *app) plan(ctx context.Context, objects []v1.Object, place func(obj v1.Object, field string) string) (steps []step, refused error) {
	for _, obj := range objects {
		live, err := a.live(ctx, obj)
		if err != nil {
			return nil, err
		}
		if steps = append(steps, step{live, obj}); live == nil {
			continue
		}
		if problem := spec.CheckChange(live, obj); problem != nil {
			refused = errors.Join(refused, fmt.Errorf("%s: %s: %w", place(obj, problem.Field), title(obj), problem))
		}
	}
	return steps, refused
}

// result returns the object as the step would leave it.
func (s step) result() v1.Object {
	if s.live == nil || s.want == nil {
		return s.want
	}
	result := s.live.DeepCopyObject().(v1.Object)
	overwrite(result, s.want)
	return result
}

func (s step) changes() bool { return !equality.Semantic.DeepEqual(s.live, s.result()) }

// carryOut writes the steps' objects. It returns them, and the functions that have yet to roll for them.
func (a *app) carryOut(ctx context.Context, steps []step) (written []v1.Object, err error) {
	for i, s := range steps {
		stored, err := a.put(ctx, s.want)
		if err != nil {
			return nil, fmt.Errorf("%s: %w\n%d of %d resources were applied; mend this one and apply again", title(s.want), err, i, len(steps))
		}
		written = append(written, stored)
	}

	functions := map[string][]*v1.Function{}
	for _, used := range slices.Clone(written) {
		namespace, k := used.GetNamespace(), kind.Of(used)
		if k != kind.Package && !k.IsCore() {
			continue
		}
		if _, listed := functions[namespace]; !listed {
			if functions[namespace], err = list[*v1.Function](ctx, a, namespace); err != nil {
				return nil, err
			}
		}
		for _, fn := range functions[namespace] {
			same := func(obj v1.Object) bool { return kind.Of(obj) == kind.Function && store.KeyOf(obj) == store.KeyOf(fn) }
			if kind.Uses(fn, k, used.GetName()) && !slices.ContainsFunc(written, same) {
				written = append(written, fn)
			}
		}
	}
	return written, nil
}

const upToDate = "Everything up to date."

func dryRunFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("dry-run", false, "print what would change as a diff, and write nothing")
}

func (a *app) printDiffs(steps []step) error {
	if !slices.ContainsFunc(steps, step.changes) {
		fmt.Fprintln(a.out, upToDate)
	}
	for _, s := range steps {
		sides, names := []v1.Object{s.live, s.result()}, []string{"/dev/null", "/dev/null"}
		var texts [2][]byte
		for i, obj := range sides {
			if obj == nil {
				continue
			}
			var err error
			names[i] = qualified(obj)
			if texts[i], err = yaml.Marshal(shown(obj, s.live)); err != nil {
				return err
			}
		}
		fmt.Fprint(a.out, printable(string(diff.Diff(names[0], texts[0], names[1], texts[1]))))
	}
	return nil
}

// shown returns obj as a diff shows it: with a digest for its code, and for each secret whether it differs from live's.
func shown(obj, live v1.Object) any {
	written := spec.Written(obj)
	written.SetFinalizers(obj.GetFinalizers())
	delete(written.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	switch written := written.(type) {
	case *v1.Package:
		for _, a := range []*v1.Archive{&written.Spec.Source, &written.Spec.Deployment} {
			if len(a.Literal) > 0 {
				a.Literal, a.Checksum.Sum = nil, fmt.Sprintf("%x", sha256.Sum256(a.Literal))
			}
		}
	case *v1.Secret:
		written.StringData = map[string]string{}
		for key, value := range written.Data {
			if written.StringData[key] = "(hidden)"; live == nil || !slices.Equal(kind.Values(live)[key], value) {
				written.StringData[key] = "(hidden, and new)"
			}
		}
		written.Data = nil
	}
	return written
}
