package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// AllNamespaces is the namespace in which to list and watch them all.
const AllNamespaces = ""

// Resources are the objects of one kind in one namespace.
type Resources[T v1.Object] struct {
	client    *Client
	kind      *kind.Kind
	namespace string
}

// In returns the objects of type T in a namespace.
func In[T v1.Object](c *Client, namespace string) Resources[T] {
	return Resources[T]{c, kind.For[T](), namespace}
}

// Like returns the objects of obj's kind and namespace, for code that handles any kind.
func (c *Client) Like(obj v1.Object) Resources[v1.Object] {
	return Resources[v1.Object]{c, kind.Of(obj), obj.GetNamespace()}
}

// Environments returns a namespace's environments.
func (c *Client) Environments(namespace string) Resources[*v1.Environment] {
	return In[*v1.Environment](c, namespace)
}

// Packages returns a namespace's packages.
func (c *Client) Packages(namespace string) Resources[*v1.Package] {
	return In[*v1.Package](c, namespace)
}

// Functions returns a namespace's functions.
func (c *Client) Functions(namespace string) Resources[*v1.Function] {
	return In[*v1.Function](c, namespace)
}

// FunctionVersions returns the versions of a namespace's functions. They can be
// read and deleted, but only the server and a restore make them.
func (c *Client) FunctionVersions(namespace string) Resources[*v1.FunctionVersion] {
	return In[*v1.FunctionVersion](c, namespace)
}

// FunctionAliases returns a namespace's aliases.
func (c *Client) FunctionAliases(namespace string) Resources[*v1.FunctionAlias] {
	return In[*v1.FunctionAlias](c, namespace)
}

// CanaryConfigs returns a namespace's canaries.
func (c *Client) CanaryConfigs(namespace string) Resources[*v1.CanaryConfig] {
	return In[*v1.CanaryConfig](c, namespace)
}

// HTTPTriggers returns a namespace's routes.
func (c *Client) HTTPTriggers(namespace string) Resources[*v1.HTTPTrigger] {
	return In[*v1.HTTPTrigger](c, namespace)
}

// TimeTriggers returns a namespace's timers.
func (c *Client) TimeTriggers(namespace string) Resources[*v1.TimeTrigger] {
	return In[*v1.TimeTrigger](c, namespace)
}

// MessageQueueTriggers returns a namespace's message queue triggers.
func (c *Client) MessageQueueTriggers(namespace string) Resources[*v1.MessageQueueTrigger] {
	return In[*v1.MessageQueueTrigger](c, namespace)
}

// KubernetesWatchTriggers returns a namespace's watches.
func (c *Client) KubernetesWatchTriggers(namespace string) Resources[*v1.KubernetesWatchTrigger] {
	return In[*v1.KubernetesWatchTrigger](c, namespace)
}

// Secrets returns a namespace's Secrets. Lists and watches leave their values out.
// A write returns once the instances that had the old values take no more requests.
func (c *Client) Secrets(namespace string) Resources[*v1.Secret] {
	return In[*v1.Secret](c, namespace)
}

// ConfigMaps returns a namespace's ConfigMaps, whose writes return as those of Secrets do.
func (c *Client) ConfigMaps(namespace string) Resources[*v1.ConfigMap] {
	return In[*v1.ConfigMap](c, namespace)
}

func (r Resources[T]) path() string {
	path := r.kind.Root()
	if r.namespace != AllNamespaces {
		path += "/namespaces/" + url.PathEscape(r.namespace)
	}
	return path + "/" + r.kind.Plural
}

func (r Resources[T]) named(name string) string { return r.path() + "/" + url.PathEscape(name) }

func (r Resources[T]) one(ctx context.Context, method, path string, in any) (T, error) {
	obj := r.kind.New().(T)
	if err := r.client.call(ctx, method, path, nil, in, obj); err != nil {
		var none T
		return none, err
	}
	return obj, nil
}

// Get returns an object.
func (r Resources[T]) Get(ctx context.Context, name string) (T, error) {
	return r.one(ctx, http.MethodGet, r.named(name), nil)
}

// Create stores a new object and returns it as stored. It is in effect once its
// Ready condition is true; see [Resources.Await].
func (r Resources[T]) Create(ctx context.Context, obj T) (T, error) {
	return r.one(ctx, http.MethodPost, r.path(), obj)
}

// Replace stores an object's spec, labels and annotations. If obj has a resource
// version, it fails with a conflict when the object has changed since.
func (r Resources[T]) Replace(ctx context.Context, obj T) (T, error) {
	return r.one(ctx, http.MethodPut, r.named(obj.GetName()), obj)
}

// DeleteOptions adjust a deletion.
type DeleteOptions struct {
	// Force deletes something that is in use, which is otherwise a conflict.
	Force bool
}

func (o DeleteOptions) query() url.Values {
	if o.Force {
		return url.Values{"force": {"true"}}
	}
	return nil
}

// Delete removes an object.
func (r Resources[T]) Delete(ctx context.Context, name string, opts DeleteOptions) error {
	return r.client.call(ctx, http.MethodDelete, r.named(name), opts.query(), nil, nil)
}

// ListOptions narrow a list or a watch. Selectors are written as for Kubernetes.
type ListOptions struct {
	LabelSelector string
	// FieldSelector can test metadata.name and metadata.namespace.
	FieldSelector string
	// ResourceVersion is where a watch starts. Without one, it begins with an
	// ADDED event for each object that exists.
	ResourceVersion string
}

func (o ListOptions) query() url.Values {
	return url.Values{"labelSelector": {o.LabelSelector}, "fieldSelector": {o.FieldSelector}, "resourceVersion": {o.ResourceVersion}}
}

// A List is objects as they were at a resource version.
type List[T v1.Object] struct {
	Items           []T
	ResourceVersion string
}

// List returns objects in order of namespace and name.
func (r Resources[T]) List(ctx context.Context, opts ListOptions) (List[T], error) {
	var answer struct {
		Metadata metav1.ListMeta
		Items    []json.RawMessage
	}
	if err := r.client.call(ctx, http.MethodGet, r.path(), opts.query(), nil, &answer); err != nil {
		return List[T]{}, err
	}
	list := List[T]{Items: make([]T, len(answer.Items)), ResourceVersion: answer.Metadata.ResourceVersion}
	for i, item := range answer.Items {
		list.Items[i] = r.kind.New().(T)
		if err := json.Unmarshal(item, list.Items[i]); err != nil {
			return List[T]{}, err
		}
	}
	return list, nil
}

// An Event is a change to an object.
type Event[T v1.Object] struct {
	Type   watch.EventType
	Object T
}

// Watch yields changes until the loop is left, or until it yields an error:
// ctx's, the connection's, or Expired when the server no longer has every change
// since the resource version. It does not reconnect.
func (r Resources[T]) Watch(ctx context.Context, opts ListOptions) iter.Seq2[Event[T], error] {
	return func(yield func(Event[T], error) bool) {
		query := opts.query()
		query.Set("watch", "true")
		body, err := r.client.open(ctx, r.path(), query)
		if err != nil {
			yield(Event[T]{}, err)
			return
		}
		defer body.Close()
		for decoder := json.NewDecoder(body); ; {
			event, err := r.nextEvent(decoder)
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

func (r Resources[T]) nextEvent(decoder *json.Decoder) (Event[T], error) {
	var raw struct {
		Type   watch.EventType
		Object json.RawMessage
	}
	if err := decoder.Decode(&raw); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Event[T]{}, fmt.Errorf("the server ended the watch: %w", io.ErrUnexpectedEOF)
	} else if err != nil {
		return Event[T]{}, err
	}
	if raw.Type == watch.Error {
		reported := new(apierrors.StatusError)
		if err := json.Unmarshal(raw.Object, &reported.ErrStatus); err != nil {
			return Event[T]{}, err
		}
		return Event[T]{}, reported
	}
	event := Event[T]{raw.Type, r.kind.New().(T)}
	return event, json.Unmarshal(raw.Object, event.Object)
}

// Await returns an object once done is true of it. It fails with NotFound if
// the object does not exist, or is deleted. With an error it returns the object
// as it was last seen, if it was.
func (r Resources[T]) Await(ctx context.Context, name string, done func(T) bool) (T, error) {
	obj, err := r.Get(ctx, name)
	if err != nil || done(obj) {
		return obj, err
	}
	opts := ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: obj.GetResourceVersion()}
	for ; ; opts.ResourceVersion = "" {
		for event, err := range r.Watch(ctx, opts) {
			switch {
			case apierrors.IsResourceExpired(err):
			case err != nil:
				return obj, err
			case event.Type == watch.Deleted:
				return obj, apierrors.NewNotFound(r.kind.Resource(), name)
			default:
				if obj = event.Object; done(obj) {
					return obj, nil
				}
			}
		}
	}
}
