package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/kube/admin"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/runtimes"
)

// addFission fills the dump from a cluster, and prints a line for each thing that Stoke will not run as Fission does.
func (d *dumper) addFission(ctx context.Context, installation string) error {
	cluster, err := admin.Connect(d.chosenContext())
	if err != nil {
		return err
	}
	resources, err := admin.FissionResources(ctx, cluster, d.scope)
	if err != nil {
		return err
	}
	storage := &admin.FissionStorage{Cluster: cluster, Namespace: installation}
	for _, data := range resources {
		var head metav1.PartialObjectMetadata
		if err := json.Unmarshal(data, &head); err != nil {
			return err
		} else if head.DeletionTimestamp != nil {
			continue
		}
		report := func(problem string) {
			fmt.Fprintln(d.out, printable(fmt.Sprintf("%s %s: %s", head.Kind, store.Key{Namespace: head.Namespace, Name: head.Name}, problem)))
		}
		if k := kind.Named(head.Kind); k == nil {
			report("Stoke does not run this kind")
			d.Keep(data)
		} else if obj := adopt(k, data, report); obj != nil {
			if err := errors.Join(d.copyArchives(ctx, storage, obj, report), d.add(obj)); err != nil {
				return fmt.Errorf("%s: %w", qualified(obj), err)
			}
		}
	}
	return d.addValues(nil, func(like v1.Object) (v1.Object, error) {
		return admin.Values(ctx, cluster, kind.Of(like), store.KeyOf(like))
	})
}

// adopt reads one of Fission's objects, or returns nil if it is to be left out.
func adopt(k *kind.Kind, data []byte, report func(problem string)) v1.Object {
	switch k {
	case kind.FunctionVersion:
		report("left out, since Stoke makes its own versions")
		return nil
	case kind.Alias:
		report("left out with the versions that it names; make it again with 'stoke alias create'")
		return nil
	}
	obj := k.New()
	unknown, err := spec.Decode(data, obj)
	if obj.Default(); err == nil {
		err = obj.Validate().ToAggregate()
	}
	if err != nil {
		report("left out, since it is invalid: " + err.Error())
		return nil
	}
	for _, path := range unknown {
		report(spec.UnknownField(obj, path))
	}
	for _, warning := range spec.Ineffective(obj, nil) {
		report(warning)
	}
	switch obj := obj.(type) {
	case *v1.Environment:
		if runtimes.ForImage(obj.Spec.Runtime.Image) == nil {
			report("image " + obj.Spec.Runtime.Image + " runs only on Kubernetes")
		}
	case *v1.Package:
		if kind.CodeOf(obj).Type == v1.ArchiveOCI {
			report("Stoke does not read code from OCI images")
		}
	case *v1.Function:
		if kind.IsContainer(&obj.Spec) {
			report("a container function runs only on Kubernetes")
		}
	case *v1.CanaryConfig:
		if obj.Status.Status != "" && obj.Status.Status != v1.CanaryPending {
			return nil // it has ended, and restoring it would run it again
		}
	case *v1.MessageQueueTrigger:
		switch {
		case obj.Spec.MessageQueueType == v1.QueueBuiltIn:
			report("messages that wait in Fission's statestore are not copied")
		case broker.AddressKey(obj.Spec.MessageQueueType) == "":
			report("Stoke does not read " + obj.Spec.MessageQueueType)
		case obj.Spec.Kind == "fission":
			report("it names no brokers; give Stoke's server those of Fission's chart")
		}
	}
	if ref := kind.Target(obj); ref != nil && ref.Alias+ref.Version != "" {
		report("it calls an alias or a version of Fission's; point it at the function")
	}
	keepGroup(obj)
	return spec.Written(obj)
}

// copyArchives brings a package's out of Fission's storage, which goes when Fission does.
func (d *dumper) copyArchives(ctx context.Context, storage *admin.FissionStorage, obj v1.Object, report func(problem string)) error {
	pkg, ok := obj.(*v1.Package)
	if !ok {
		return nil
	}
	for _, a := range []*v1.Archive{&pkg.Spec.Source, &pkg.Spec.Deployment} {
		if !admin.InFissionStorage(a.URL) {
			continue
		}
		if !d.Has(a.Checksum.Sum) {
			content, err := storage.Open(ctx, a.URL)
			if errors.Is(err, admin.ErrNotStored) {
				report(fmt.Sprintf("its archive %s is lost: %v", a.URL, err))
				continue
			} else if err != nil {
				return err
			}
			a.Checksum.Sum, err = d.AddArchive(content, a.Checksum.Sum)
			if err = errors.Join(err, content.Close()); err != nil {
				return err
			}
		}
		a.URL = v1.UploadedArchivePrefix + a.Checksum.Sum
	}
	return nil
}
