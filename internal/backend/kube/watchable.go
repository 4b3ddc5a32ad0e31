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

	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/watch"
)

// notStokeSelector is a label selector that excludes Stoke's own objects from watch triggers. The specs of function
// pods contain keys. Also, an event about a function's pod could start another pod, and so cause another event.
const notStokeSelector = "!" + InstallationLabel + ",app.kubernetes.io/name!=stoke"

// WatchSource returns the source from which watch triggers read Kubernetes objects.
// Triggers may watch only the allowed resources, each of which is written as PLURAL or PLURAL.GROUP.
func (c *Cluster) WatchSource(allowed []string) watch.Source {
	return func(ctx context.Context, kindName, namespace, selector string) (watch.Collection, error) {
		name, wantedGroup, hasGroup := strings.Cut(kindName, ".")
		for _, entry := range allowed {
			plural, group, _ := strings.Cut(entry, ".")
			if hasGroup && group != wantedGroup {
				continue
			}
			resource, err := c.discover(ctx, group, plural)
			if err != nil {
				return nil, err
			}
			if !resource.Namespaced || !resource.isNamed(name) {
				continue
			}
			return collection{
				cluster:    c,
				path:       Resource{resource.apiVersion, plural}.Path(namespace),
				apiVersion: resource.apiVersion,
				kind:       resource.Kind,
				selector:   strings.TrimPrefix(selector+","+notStokeSelector, ","),
			}, nil
		}
		err := fmt.Errorf("%s cannot be watched in this installation, which allows %s (the chart's value watches.resources)",
			kindName, strings.Join(allowed, ", "))
		return nil, delivery.UnsupportedError{Err: err}
	}
}

// A discoveredResource is a resource as the API server's discovery API describes it.
type discoveredResource struct {
	metav1.APIResource
	apiVersion string
}

// isNamed reports whether name is the resource's plural name, its kind, or one of its short names.
func (r discoveredResource) isNamed(name string) bool {
	return name == r.Name || strings.EqualFold(name, r.Kind) || slices.Contains(r.ShortNames, name)
}

// discover looks up a resource in its API group's preferred version, and then in the group's other versions.
// It returns the zero value if the cluster does not have the resource.
func (c *Cluster) discover(ctx context.Context, groupName, plural string) (discoveredResource, error) {
	// The core group has no name, and its only version is v1.
	group := metav1.APIGroup{PreferredVersion: metav1.GroupVersionForDiscovery{GroupVersion: "v1"}}
	if groupName != "" {
		if err := c.Get(ctx, "/apis/"+groupName, nil, &group); err != nil {
			return discoveredResource{}, ignoreNotFound(err)
		}
	}
	versions := slices.Compact(slices.Insert(group.Versions, 0, group.PreferredVersion))
	for _, version := range versions {
		var list metav1.APIResourceList
		if err := c.Get(ctx, Resource{APIVersion: version.GroupVersion}.Path(""), nil, &list); err != nil {
			return discoveredResource{}, err
		}
		for _, resource := range list.APIResources {
			if resource.Name == plural {
				return discoveredResource{resource, version.GroupVersion}, nil
			}
		}
	}
	return discoveredResource{}, nil
}

// A collection is the set of Kubernetes objects that one watch trigger selects. It implements [watch.Collection].
type collection struct {
	cluster    *Cluster
	path       string
	apiVersion string
	kind       string
	selector   string
}

// decode parses an object, and sets its apiVersion and kind, which the API server omits from the items of a list.
func (c collection) decode(data json.RawMessage) (watch.Object, error) {
	obj := &unstructured.Unstructured{}
	err := utiljson.Unmarshal(data, &obj.Object) // Unlike encoding/json, this does not turn integers into floats.
	obj.SetAPIVersion(c.apiVersion)
	obj.SetKind(c.kind)
	return obj, err
}

func (c collection) List(ctx context.Context, visit func(watch.Object) error) (string, error) {
	return c.cluster.List(ctx, c.path, url.Values{"labelSelector": {c.selector}}, func(item json.RawMessage) error {
		obj, err := c.decode(item)
		if err != nil {
			return err
		}
		return visit(obj)
	})
}

func (c collection) Watch(ctx context.Context, after string) iter.Seq2[watch.Change, error] {
	return func(yield func(watch.Change, error) bool) {
		for event, err := range c.cluster.watch(ctx, c.path, url.Values{"labelSelector": {c.selector}}, after) {
			change := watch.Change{Type: event.Type}
			if err == nil {
				change.Object, err = c.decode(event.Object)
			}
			if !yield(change, err) || err != nil {
				return
			}
		}
	}
}
