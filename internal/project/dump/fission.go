package dump

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/apiserver/ignored"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/runtimes"
)

// Fission is a cluster that runs Fission.
type Fission interface {
	// Resources returns the JSON of each of Fission's objects in a namespace, or in the whole cluster if that is empty.
	Resources(ctx context.Context, namespace string) ([]json.RawMessage, error)
	GetSecretOrConfigMap(ctx context.Context, k *kind.Kind, key store.Key) (v1.Object, error)
	// StoresArchive reports whether a URL points to Fission's storage service.
	StoresArchive(url string) bool
	// OpenArchive downloads from the storage service. If the archive is missing, the error matches fs.ErrNotExist.
	OpenArchive(ctx context.Context, url string) (io.ReadCloser, error)
}

// CreateFromFission writes a dump of a cluster that runs Fission.
// It calls onDifference with a line of text for each thing that Stoke will not run as Fission does.
func CreateFromFission(ctx context.Context, fission Fission, reporter remote.Reporter, request CreateRequest, onDifference func(line string)) error {
	d := &dumper{CreateRequest: request, Reporter: reporter}
	return d.writeFile(func() error {
		resources, err := fission.Resources(ctx, request.Namespace)
		if err != nil {
			return err
		}
		for _, data := range resources {
			if err := d.addFissionResource(ctx, fission, data, onDifference); err != nil {
				return err
			}
		}
		return d.addValues(ctx, nil, fission.GetSecretOrConfigMap)
	})
}

func (d *dumper) addFissionResource(ctx context.Context, fission Fission, data json.RawMessage, onDifference func(string)) error {
	var meta metav1.PartialObjectMetadata
	if err := json.Unmarshal(data, &meta); err != nil {
		return err
	}
	if meta.DeletionTimestamp != nil {
		return nil
	}
	report := func(difference string) {
		onDifference(fmt.Sprintf("%s %s: %s", meta.Kind, store.Key{Namespace: meta.Namespace, Name: meta.Name}, difference))
	}
	k := kind.Named(meta.Kind)
	if k == nil {
		report("Stoke does not run this kind")
		d.writer.Keep(data)
		return nil
	}
	obj := convertFromFission(k, data, report)
	if obj == nil {
		return nil
	}
	if pkg, isPackage := obj.(*v1.Package); isPackage {
		for _, archive := range []*v1.Archive{&pkg.Spec.Source, &pkg.Spec.Deployment} {
			if err := d.copyFissionArchive(ctx, fission, archive, report); err != nil {
				return fmt.Errorf("%s: %w", kind.QualifiedTitle(obj), err)
			}
		}
	}
	return d.add(obj)
}

// convertFromFission decodes one of Fission's objects. It returns nil if the object is to be left out.
func convertFromFission(k *kind.Kind, data []byte, report func(difference string)) v1.Object {
	switch k {
	case kind.FunctionVersion:
		report("left out, since Stoke makes its own versions")
		return nil
	case kind.FunctionAlias:
		report("left out with the versions that it names; make it again with 'stoke alias create'")
		return nil
	}
	obj := k.New()
	unknown, err := manifest.Decode(data, obj)
	if err == nil {
		obj.Default()
		err = obj.Validate().ToAggregate()
	}
	if err != nil {
		report("left out, since it is invalid: " + err.Error())
		return nil
	}
	for _, path := range unknown {
		report(manifest.UnknownField(obj, path))
	}
	for _, warning := range ignored.Warnings(obj, nil) {
		report(warning)
	}
	if canary, ok := obj.(*v1.CanaryConfig); ok && canary.Status.Status != "" && canary.Status.Status != v1.CanaryPending {
		return nil // the canary has ended, and restoring it would run it again
	}
	if limitation := limitationOf(obj); limitation != "" {
		report(limitation)
	}
	if target := kind.Target(obj); target != nil && (target.Alias != "" || target.Version != "") {
		report("it calls an alias or a version of Fission's; point it at the function")
	}
	recordConsumerGroup(obj)
	recordRunStatus(obj)
	converted := kind.UserFields(obj)
	converted.SetCreationTimestamp(obj.GetCreationTimestamp()) // Routes are sorted by age.
	return converted
}

// limitationOf says in what way Stoke cannot run one of Fission's objects, or returns "".
func limitationOf(obj v1.Object) string {
	switch obj := obj.(type) {
	case *v1.Environment:
		if runtimes.ForImage(obj.Spec.Runtime.Image) == nil {
			return "image " + obj.Spec.Runtime.Image + " runs only on Kubernetes"
		}
	case *v1.Package:
		if kind.CodeOf(obj).Type == v1.ArchiveOCI {
			return "Stoke does not read code from OCI images"
		}
	case *v1.Function:
		if kind.IsContainer(&obj.Spec) {
			return "a container function runs only on Kubernetes"
		}
		if obj.Spec.State != nil {
			return "its keys in Fission's state store are not copied"
		}
	case *v1.MessageQueueTrigger:
		_, hasDriver := broker.Lookup(obj.Spec.MessageQueueType)
		switch {
		case obj.Spec.MessageQueueType == v1.QueueBuiltIn:
			return "messages that wait in Fission's statestore are not copied"
		case !hasDriver:
			return "Stoke does not read " + obj.Spec.MessageQueueType
		case obj.Spec.Kind == "fission":
			return "it names no brokers; give Stoke's server those of Fission's chart"
		}
	}
	return ""
}

// copyFissionArchive copies an archive out of Fission's storage service, which is removed along with Fission.
// It changes the archive's URL to refer to the copy.
func (d *dumper) copyFissionArchive(ctx context.Context, fission Fission, archive *v1.Archive, report func(difference string)) error {
	if !fission.StoresArchive(archive.URL) {
		return nil
	}
	if !d.writer.Has(archive.Checksum.Sum) {
		content, err := fission.OpenArchive(ctx, archive.URL)
		if errors.Is(err, fs.ErrNotExist) {
			report(fmt.Sprintf("its archive %s is lost: %v", archive.URL, err))
			return nil
		}
		if err != nil {
			return err
		}
		archive.Checksum.Sum, err = d.writer.AddArchive(content, archive.Checksum.Sum)
		if err := errors.Join(err, content.Close()); err != nil {
			return err
		}
	}
	archive.URL = v1.UploadedArchivePrefix + archive.Checksum.Sum
	return nil
}
