package dump

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A CreateRequest asks for a dump to be written.
type CreateRequest struct {
	// Path is the file to write. It gets mode 0600.
	Path string
	// Namespace is the namespace to dump. If it is empty, every namespace is dumped.
	Namespace string
	// IncludeSecrets adds Secrets, which are not encrypted.
	IncludeSecrets bool
	// IncludeData adds state, volumes, workflow runs, queued events, dead letters and tokens.
	IncludeData bool
	// SkipVolumes leaves the volumes out of the data.
	SkipVolumes bool
	// StokeVersion is recorded in the dump.
	StokeVersion string
}

// A dumper fills a dump, from a Stoke server or from a Fission installation.
type dumper struct {
	CreateRequest
	remote.Reporter
	writer *Writer
	added  []v1.Object
	// routes are written last, once they can be sorted.
	routes []route
}

// writeFile calls fill, and replaces the file only if that succeeds.
func (d *dumper) writeFile(fill func() error) error {
	outcome := "written"
	if _, err := os.Stat(d.Path); err == nil {
		outcome = "replaced"
	}
	err := project.WriteAtomically(d.Path, 0o600, func(w io.Writer) error {
		d.writer = NewWriter(w, d.StokeVersion)
		if err := fill(); err != nil {
			return err
		}
		if err := d.writeRoutes(); err != nil {
			return err
		}
		return d.writer.Close()
	})
	if err == nil {
		contents := countByKind(d.added)
		if d.IncludeData {
			contents += ", and their data"
		}
		d.Notef("%s %s, with %s", d.Path, outcome, contents)
	}
	return err
}

func (d *dumper) add(obj v1.Object) error {
	d.added = append(d.added, obj)
	if trigger, isRoute := obj.(*v1.HTTPTrigger); isRoute {
		parsed, err := parseRoute(trigger)
		d.routes = append(d.routes, parsed)
		return err
	}
	return d.writer.Add(obj)
}

func (d *dumper) writeRoutes() error {
	for _, r := range creationOrder(d.routes) {
		if err := d.writer.Add(r.HTTPTrigger); err != nil {
			return err
		}
	}
	return nil
}

// A valuesReader reads a Secret or a ConfigMap.
type valuesReader func(ctx context.Context, k *kind.Kind, key store.Key) (v1.Object, error)

// addValues adds the Secrets and ConfigMaps that are listed, or that the dump's resources use. It skips any that does not exist.
func (d *dumper) addValues(ctx context.Context, listed []v1.Object, read valuesReader) error {
	type identity struct {
		kind *kind.Kind
		key  store.Key
	}
	byTitle := map[string]identity{}
	want := func(k *kind.Kind, key store.Key) { byTitle[k.Noun+" "+key.String()] = identity{k, key} }
	for _, obj := range listed {
		want(kind.Of(obj), store.KeyOf(obj))
	}
	for _, obj := range d.added {
		for _, ref := range slices.Concat(kind.References(obj), kind.PodSources(obj)) {
			if ref.Kind.IsCore() {
				want(ref.Kind, store.SameNamespace(obj, ref.Name))
			}
		}
	}

	omittedSecrets := 0
	for _, title := range slices.Sorted(maps.Keys(byTitle)) {
		wanted := byTitle[title]
		obj, err := read(ctx, wanted.kind, wanted.key)
		isMissing := apierrors.IsNotFound(err) || (err == nil && obj == nil)
		if wanted.kind == kind.Secret && !d.IncludeSecrets && !isMissing {
			omittedSecrets++
			continue
		}
		if err == nil && obj != nil {
			err = d.add(obj)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s: %w", title, err)
		}
	}
	if omittedSecrets > 0 {
		d.Notef("Secrets are left out (%d); add --secrets to include them", omittedSecrets)
	}
	return nil
}

// recordConsumerGroup writes a Kafka trigger's consumer group into its metadata, if the group is the trigger's UID.
// A restored trigger gets a new UID, and would otherwise lose its place in the topic.
func recordConsumerGroup(obj v1.Object) {
	trigger, ok := obj.(*v1.MessageQueueTrigger)
	if !ok || trigger.Spec.MessageQueueType != v1.QueueKafka {
		return
	}
	if broker.SettingsOf(trigger.Spec.Metadata).Get("consumerGroup") == "" {
		trigger.Spec.Metadata = labels.Merge(trigger.Spec.Metadata, labels.Set{"consumerGroup": string(trigger.UID)})
	}
}

// recordRunStatus keeps a restored WorkflowRun from starting again, if it has started. A dump has no statuses, so it uses an annotation.
func recordRunStatus(obj v1.Object) {
	run, isRun := obj.(*v1.WorkflowRun)
	if !isRun || run.Status.Phase == "" || run.Status.Phase == v1.RunPending {
		return
	}
	status := run.Status
	status.Conditions = nil
	encoded, _ := json.Marshal(status) // A status always encodes.
	kind.SetAnnotation(run, kind.DumpedStatusAnnotation, string(encoded))
}

// countByKind returns a text such as "1 package, 2 functions".
func countByKind(objects []v1.Object) string {
	counts := map[*kind.Kind]int{}
	for _, obj := range objects {
		counts[kind.Of(obj)]++
	}
	var phrases []string
	for _, k := range kind.All {
		switch {
		case counts[k] == 1:
			phrases = append(phrases, "1 "+k.Noun)
		case counts[k] > 1:
			phrases = append(phrases, fmt.Sprint(counts[k], " ", k.Nouns()))
		}
	}
	if len(phrases) == 0 {
		return "no resources"
	}
	return strings.Join(phrases, ", ")
}
