package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/events/watch"
)

// Watchable returns the source for watch triggers. Each allowed resource is PLURAL or PLURAL.GROUP.
func (c *Cluster) Watchable(allowed []string) watch.Source {
	return func(ctx context.Context, kindName, namespace, selector string) (watch.Collection, error) {
		name, wantedGroup, qualified := strings.Cut(kindName, ".")
		for _, entry := range allowed {
			plural, group, _ := strings.Cut(entry, ".")
			if qualified && group != wantedGroup {
				continue
			}
			apiVersion, r, err := c.discover(ctx, group, plural)
			if err != nil {
				return nil, err
			} else if r.Namespaced && (name == plural || strings.EqualFold(name, r.Kind) || slices.Contains(r.ShortNames, name)) {
				// Stoke's own objects are left out: functions' pods hold keys, and an event would cause the next.
				selector = strings.TrimPrefix(selector+",!"+InstallationLabel+",app.kubernetes.io/name!=stoke", ",")
				return collection{c, Resource{apiVersion, plural}.Path(namespace), apiVersion, r.Kind, selector}, nil
			}
		}
		return nil, trigger.Unsupported{Err: fmt.Errorf("%s cannot be watched in this installation, which allows %s (the chart's value watches.resources)", kindName, strings.Join(allowed, ", "))}
	}
}

// discover describes a resource in its group's preferred version, or else in the first that has it.
// One that the cluster lacks is blank.
func (c *Cluster) discover(ctx context.Context, group, plural string) (apiVersion string, found metav1.APIResource, err error) {
	g := metav1.APIGroup{PreferredVersion: metav1.GroupVersionForDiscovery{GroupVersion: "v1"}}
	if group != "" {
		if err := c.Get(ctx, "/apis/"+group, nil, &g); err != nil {
			return "", found, ignoreNotFound(err)
		}
	}
	for _, version := range slices.Compact(slices.Insert(g.Versions, 0, g.PreferredVersion)) {
		var list metav1.APIResourceList
		if err := c.Get(ctx, Resource{APIVersion: version.GroupVersion}.Path(""), nil, &list); err != nil {
			return "", found, err
		}
		if i := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }); i >= 0 {
			return version.GroupVersion, list.APIResources[i], nil
		}
	}
	return "", found, nil
}

type collection struct {
	cluster                          *Cluster
	path, apiVersion, kind, selector string
}

// decode adds what the items of a list lack.
func (c collection) decode(data json.RawMessage) (watch.Object, error) {
	obj := &unstructured.Unstructured{}
	err := utiljson.Unmarshal(data, &obj.Object) // which keeps integers whole
	obj.SetAPIVersion(c.apiVersion)
	obj.SetKind(c.kind)
	return obj, err
}

func (c collection) List(ctx context.Context, each func(watch.Object) error) (string, error) {
	return c.cluster.List(ctx, c.path, url.Values{"labelSelector": {c.selector}}, func(item json.RawMessage) error {
		obj, err := c.decode(item)
		if err != nil {
			return err
		}
		return each(obj)
	})
}

func (c collection) Watch(ctx context.Context, after string) iter.Seq2[watch.Change, error] {
	return func(yield func(watch.Change, error) bool) {
		for e, err := range c.cluster.watch(ctx, c.path, url.Values{"labelSelector": {c.selector}}, after) {
			change := watch.Change{Type: e.Type}
			if err == nil {
				change.Object, err = c.decode(e.Object)
			}
			if !yield(change, err) || err != nil {
				return
			}
		}
	}
}
