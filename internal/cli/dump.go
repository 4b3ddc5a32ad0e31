package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/project/dump"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/server"
)

// copiedAnnotation holds the URL of a package's code, where a dump has put its copy in the URL's place.
const copiedAnnotation = "stoke/copied-from"

// A dumper fills a dump.
type dumper struct {
	*app
	*dump.Writer
	// scope is the namespace to dump, or nothing for all.
	scope   string
	secrets bool
	added   []v1.Object
}

func oneFile(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usagef("give the dump's file, and no other argument")
	}
	return nil
}

func (a *app) dumpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "dump FILE", Short: "Write all resources and their code to a file, from Stoke or from Fission", Args: oneFile,
		Long:    "Write the resources of every namespace, or with -n of one, to a file with their code.\n'stoke restore' loads it into any server. Taking it changes nothing.",
		Example: "  stoke dump backup.zip --secrets\n  stoke dump fission.zip --from-fission --kube-context prod",
	}
	d := &dumper{app: a}
	cmd.Flags().BoolVar(&d.secrets, "secrets", false, "include Secrets, whose values anyone with the file can read")
	fromFission := cmd.Flags().Bool("from-fission", false, "read a cluster that runs Fission, by the kubeconfig")
	fissionNamespace := cmd.Flags().String("fission-namespace", "", "the namespace that Fission is installed in (default: that in its archives' URLs)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d.scope = a.namespace
		if *fromFission {
			return d.write(args[0], func() error { return d.addFission(cmd.Context(), *fissionNamespace) })
		}
		return a.run(func(ctx context.Context, _ []string) error {
			return d.write(args[0], func() error { return d.addServer(ctx) })
		})(cmd, args)
	}
	return cmd
}

func (d *dumper) write(path string, fill func() error) error {
	verb := "written"
	if _, err := os.Stat(path); err == nil {
		verb = "replaced"
	}
	err := writeWhole(path, 0o600, func(w io.Writer) error {
		d.Writer = dump.NewWriter(w, server.Version())
		if err := fill(); err != nil {
			return err
		}
		return d.Close()
	})
	if err == nil {
		d.notef("%s %s, with %s", path, verb, tally(d.added))
	}
	return err
}

// tally counts objects by kind.
func tally(objects []v1.Object) string {
	var counts []string
	for _, k := range kind.All {
		if n := len(slices.DeleteFunc(slices.Clone(objects), func(obj v1.Object) bool { return kind.Of(obj) != k })); n == 1 {
			counts = append(counts, "1 "+k.Noun)
		} else if n > 1 {
			counts = append(counts, fmt.Sprint(n, " ", k.Nouns()))
		}
	}
	if len(counts) == 0 {
		return "no resources"
	}
	return strings.Join(counts, ", ")
}

func (d *dumper) add(obj v1.Object) error {
	d.added = append(d.added, obj)
	return d.Add(obj)
}

func (d *dumper) addServer(ctx context.Context) error {
	info, err := d.client.Info(ctx)
	if err != nil {
		return err
	} else if d.secrets && info.Token.Access != v1.AccessFull {
		return errors.New("a read-only token is not shown secrets; leave out --secrets")
	}
	objects, err := d.listAll(ctx, info.Backend != server.Kubernetes) // most of a cluster's values are not Stoke's
	if err != nil {
		return err
	}
	var values []v1.Object
	for _, obj := range objects {
		switch valid := condition.Valid(obj); {
		case kind.Of(obj).IsCore():
			values = append(values, obj)
		case !valid.IsTrue():
			d.warnf("%s is left out, since it is invalid: %s", qualified(obj), valid.Message)
		case kind.Of(obj) == kind.FunctionVersion && !condition.Ready(obj).IsTrue(): // it never served
		case kind.Of(obj) == kind.Canary && kind.HasEnded(obj.(canary)): // restoring it would run it again
		default:
			if ready := condition.Ready(obj); ready.IsFalse() && kind.Of(obj) == kind.Function {
				d.warnf("%s is dumped as it is, which is not ready: %s", qualified(obj), ready.Reason)
			}
			keepGroup(obj)
			if err := errors.Join(d.addArchives(ctx, obj), d.add(obj)); err != nil {
				return fmt.Errorf("%s: %w", qualified(obj), err)
			}
		}
	}
	return d.addValues(values, func(like v1.Object) (v1.Object, error) { return d.client.Like(like).Get(ctx, like.GetName()) })
}

// keepGroup names the Kafka consumer group of a trigger that has its UID for one, since a restore gives it another.
func keepGroup(obj v1.Object) {
	t, ok := obj.(queueTrigger)
	if !ok || t.Spec.MessageQueueType != v1.QueueKafka {
		return
	}
	if broker.SettingsOf(t.Spec.Metadata).Get("consumerGroup") == "" {
		t.Spec.Metadata = labels.Merge(t.Spec.Metadata, labels.Set{"consumerGroup": string(t.UID)})
	}
}

// listAll reads the kinds in turn, and again if a deploy has come between a function and its package.
func (d *dumper) listAll(ctx context.Context, values bool) (objects []v1.Object, err error) {
	for range 3 {
		objects = nil
		packages, whole := map[store.Key]bool{}, true
		for _, k := range kind.All {
			if k.IsCore() && !values {
				continue
			}
			found, err := d.listKind(ctx, k, d.scope)
			if err != nil {
				return nil, err
			}
			for _, obj := range found {
				if fn, ok := obj.(*v1.Function); ok && !kind.IsContainer(&fn.Spec) {
					whole = whole && packages[store.Beside(fn, fn.Spec.Package.PackageRef.Name)]
				} else if k == kind.Package {
					packages[store.KeyOf(obj)] = true
				}
			}
			objects = append(objects, found...)
		}
		if whole {
			break
		}
	}
	return objects, nil
}

// addArchives copies those that a package or a version needs. A package comes to use the server's copy of a URL.
func (d *dumper) addArchives(ctx context.Context, obj v1.Object) error {
	if pkg, ok := obj.(*v1.Package); ok {
		code := kind.CodeOf(pkg)
		if sum := storedSum(pkg, code); sum != "" && strings.HasPrefix(code.URL, "http") && condition.Ready(pkg).Reason != v1.ReasonProgressing {
			metav1.SetMetaDataAnnotation(&pkg.ObjectMeta, copiedAnnotation, code.URL)
			code.URL = v1.UploadedArchivePrefix + sum
		}
		pkg.Status = v1.PackageStatus{}
	}
	for _, sum := range kind.Archives(obj) {
		if d.Has(sum) {
			continue
		}
		content, err := d.client.OpenArchive(ctx, obj.GetNamespace(), sum)
		if apierrors.IsNotFound(err) {
			d.warnf("%s is dumped without its code: %v", qualified(obj), err)
			continue
		} else if err != nil {
			return err
		}
		_, err = d.AddArchive(content, sum)
		if err = errors.Join(err, content.Close()); err != nil {
			return err
		}
	}
	return nil
}

// addValues adds some Secrets and ConfigMaps, and those that the dump's resources use.
func (d *dumper) addValues(listed []v1.Object, read func(like v1.Object) (v1.Object, error)) error {
	for _, obj := range d.added {
		for _, ref := range slices.Concat(kind.References(obj), kind.PodSources(obj)) {
			if ref.Kind.IsCore() {
				listed = append(listed, named(ref.Kind, store.Beside(obj, ref.Name)))
			}
		}
	}
	wanted, omitted := map[string]v1.Object{}, 0
	for _, like := range listed {
		wanted[qualified(like)] = like
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if kind.Of(wanted[name]) == kind.Secret && !d.secrets {
			omitted++
			continue
		}
		obj, err := read(wanted[name])
		if err == nil {
			err = d.add(obj)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if omitted > 0 {
		d.notef("Secrets are left out (%d); add --secrets to include them", omitted)
	}
	return nil
}
