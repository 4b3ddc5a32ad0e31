package dump

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// copiedFromAnnotation holds the URL that a package's code was downloaded from. In a dump, a copy of the code replaces that URL.
const copiedFromAnnotation = "stoke/copied-from"

// maxListAttempts limits how often the objects are listed again because a deploy was in progress.
const maxListAttempts = 3

// Create writes a dump of a Stoke server.
func Create(ctx context.Context, s *remote.Session, request CreateRequest) error {
	d := &dumper{CreateRequest: request, Reporter: s}
	return d.writeFile(func() error { return d.addServer(ctx, s) })
}

func (d *dumper) addServer(ctx context.Context, s *remote.Session) error {
	info, err := s.Client.Info(ctx)
	if err != nil {
		return err
	}
	if d.IncludeSecrets && info.Token.Access != v1.AccessFull {
		return errors.New("a read-only token is not shown secrets; leave out --secrets")
	}
	if d.IncludeData && info.Token.Access != v1.AccessFull {
		return errors.New("a read-only token is not shown data; leave out --data")
	}
	// Most of a cluster's Secrets and ConfigMaps are not Stoke's, so there the dump gets only those that are used.
	kinds := kind.Where(func(k *kind.Kind) bool {
		return k != kind.Release && (!k.IsCore() || info.Backend != v1.BackendKubernetes)
	})
	objects, err := d.listConsistently(ctx, s, kinds)
	if err != nil {
		return err
	}

	var values []v1.Object
	for _, obj := range objects {
		if kind.Of(obj).IsCore() {
			values = append(values, obj)
			continue
		}
		if err := d.addResource(ctx, s, obj); err != nil {
			return fmt.Errorf("%s: %w", kind.QualifiedTitle(obj), err)
		}
	}
	if err := d.addValues(ctx, values, s.Lookup); err != nil {
		return err
	}
	if !d.IncludeData {
		d.Notef(leftOutNote)
		return nil
	}
	return d.addData(ctx, s)
}

// listConsistently lists some kinds, one after another. If a deploy in between has left a function without its package, it lists them again.
func (d *dumper) listConsistently(ctx context.Context, s *remote.Session, kinds []*kind.Kind) ([]v1.Object, error) {
	for attempt := 1; ; attempt++ {
		var objects []v1.Object
		for _, k := range kinds {
			found, err := s.ListKind(ctx, k, d.Namespace)
			if err != nil {
				return nil, err
			}
			objects = append(objects, slices.DeleteFunc(found, kind.IsStaged)...)
		}
		if hasEveryPackage(objects) || attempt == maxListAttempts {
			return objects, nil
		}
	}
}

// hasEveryPackage reports whether each function's package comes before the function in a list.
func hasEveryPackage(objects []v1.Object) bool {
	packages := map[store.Key]bool{}
	for _, obj := range objects {
		switch obj := obj.(type) {
		case *v1.Package:
			packages[store.KeyOf(obj)] = true
		case *v1.Function:
			if !kind.IsContainer(&obj.Spec) && !packages[store.SameNamespace(obj, obj.Spec.Package.PackageRef.Name)] {
				return false
			}
		}
	}
	return true
}

// addResource adds an object and its archives, unless the object should not be restored.
func (d *dumper) addResource(ctx context.Context, s *remote.Session, obj v1.Object) error {
	if valid := condition.Valid(obj); !valid.IsTrue() {
		d.Warnf("%s is left out, since it is invalid: %s", kind.QualifiedTitle(obj), valid.Message)
		return nil
	}
	ready := condition.Ready(obj)
	switch obj := obj.(type) {
	case *v1.FunctionVersion:
		if !ready.IsTrue() {
			return nil // the version has never served
		}
	case *v1.CanaryConfig:
		if kind.CanaryEnded(obj) {
			return nil // restoring the canary would run it again
		}
	case *v1.WorkflowRun:
		if obj.Annotations[v1.RedactedAnnotation] != "" {
			d.Warnf("%s is left out, since a read-only token cannot read its input", kind.QualifiedTitle(obj))
			return nil
		}
	case *v1.Function:
		if ready.IsFalse() {
			d.Warnf("%s is dumped as it is, which is not ready: %s", kind.QualifiedTitle(obj), ready.Reason)
		}
	case *v1.Package:
		replaceURLByCopy(obj)
		obj.Status = v1.PackageStatus{} // so that the result of a build is not copied for the package
	}
	recordConsumerGroup(obj)
	recordRunStatus(obj)
	for _, sum := range kind.Archives(obj) {
		if err := d.addArchive(ctx, s, obj, sum); err != nil {
			return err
		}
	}
	return d.add(obj)
}

// replaceURLByCopy makes a package whose code was downloaded refer to the server's copy of that code.
func replaceURLByCopy(pkg *v1.Package) {
	code := kind.CodeOf(pkg)
	sum := remote.StoredSum(pkg, code)
	if sum != "" && strings.HasPrefix(code.URL, "http") && condition.Ready(pkg).Reason != v1.ReasonProgressing {
		metav1.SetMetaDataAnnotation(&pkg.ObjectMeta, copiedFromAnnotation, code.URL)
		code.URL = v1.UploadedArchivePrefix + sum
	}
}

// addArchive copies one of obj's archives from the server, unless the dump has it already.
func (d *dumper) addArchive(ctx context.Context, s *remote.Session, obj v1.Object, sum string) error {
	if d.writer.Has(sum) {
		return nil
	}
	content, err := s.Client.OpenArchive(ctx, obj.GetNamespace(), sum)
	if apierrors.IsNotFound(err) {
		d.Warnf("%s is dumped without its code: %v", kind.QualifiedTitle(obj), err)
		return nil
	}
	if err != nil {
		return err
	}
	_, err = d.writer.AddArchive(content, sum)
	return errors.Join(err, content.Close())
}
