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
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// AllNamespaces can be passed as the namespace, to list or watch objects in every namespace.
const AllNamespaces = ""

// Resources is a client for the objects of one kind in one namespace.
type Resources[T v1.Object] struct {
	client    *Client
	kind      *kind.Kind
	namespace string
}

// In returns a client for the objects of type T in a namespace.
func In[T v1.Object](c *Client, namespace string) Resources[T] {
	return Resources[T]{client: c, kind: kind.For[T](), namespace: namespace}
}

// Like returns a client for the objects with the same kind and namespace as obj. It is for code that handles
// objects of any kind.
func (c *Client) Like(obj v1.Object) Resources[v1.Object] {
	return Resources[v1.Object]{client: c, kind: kind.Of(obj), namespace: obj.GetNamespace()}
}

// Environments returns a client for a namespace's environments.
func (c *Client) Environments(namespace string) Resources[*v1.Environment] {
	return In[*v1.Environment](c, namespace)
}

// Packages returns a client for a namespace's packages.
func (c *Client) Packages(namespace string) Resources[*v1.Package] {
	return In[*v1.Package](c, namespace)
}

// Functions returns a client for a namespace's functions.
func (c *Client) Functions(namespace string) Resources[*v1.Function] {
	return In[*v1.Function](c, namespace)
}

// Workflows returns a client for a namespace's Workflow resources.
func (c *Client) Workflows(namespace string) Resources[*v1.Workflow] {
	return In[*v1.Workflow](c, namespace)
}

// WorkflowRuns returns a client for a namespace's WorkflowRun resources. [Client.Runs] has every run, whether or not it is a resource.
func (c *Client) WorkflowRuns(namespace string) Resources[*v1.WorkflowRun] {
	return In[*v1.WorkflowRun](c, namespace)
}

// FunctionVersions returns a client for the versions of a namespace's functions. Versions can be read and deleted.
// They are created only by the server.
func (c *Client) FunctionVersions(namespace string) Resources[*v1.FunctionVersion] {
	return In[*v1.FunctionVersion](c, namespace)
}

// FunctionAliases returns a client for a namespace's aliases.
func (c *Client) FunctionAliases(namespace string) Resources[*v1.FunctionAlias] {
	return In[*v1.FunctionAlias](c, namespace)
}

// CanaryConfigs returns a client for a namespace's canaries.
func (c *Client) CanaryConfigs(namespace string) Resources[*v1.CanaryConfig] {
	return In[*v1.CanaryConfig](c, namespace)
}

// HTTPTriggers returns a client for a namespace's routes.
func (c *Client) HTTPTriggers(namespace string) Resources[*v1.HTTPTrigger] {
	return In[*v1.HTTPTrigger](c, namespace)
}

// TimeTriggers returns a client for a namespace's timers.
func (c *Client) TimeTriggers(namespace string) Resources[*v1.TimeTrigger] {
	return In[*v1.TimeTrigger](c, namespace)
}

// MessageQueueTriggers returns a client for a namespace's message queue triggers.
func (c *Client) MessageQueueTriggers(namespace string) Resources[*v1.MessageQueueTrigger] {
	return In[*v1.MessageQueueTrigger](c, namespace)
}

// KubernetesWatchTriggers returns a client for a namespace's watch triggers.
func (c *Client) KubernetesWatchTriggers(namespace string) Resources[*v1.KubernetesWatchTrigger] {
	return In[*v1.KubernetesWatchTrigger](c, namespace)
}

// Releases returns a client for a namespace's releases. Use [Client.Submit] to create a release.
func (c *Client) Releases(namespace string) Resources[*v1.Release] {
	return In[*v1.Release](c, namespace)
}

// Secrets returns a client for a namespace's Secrets. Lists and watches omit the Secrets' values. A write to a
// Secret returns only after the instances that have the old values have stopped taking requests.
func (c *Client) Secrets(namespace string) Resources[*v1.Secret] {
	return In[*v1.Secret](c, namespace)
}

// ConfigMaps returns a client for a namespace's ConfigMaps. A write to a ConfigMap returns only after the
// instances that have the old values have stopped taking requests.
func (c *Client) ConfigMaps(namespace string) Resources[*v1.ConfigMap] {
	return In[*v1.ConfigMap](c, namespace)
}

func (r Resources[T]) collectionPath() string {
	path := r.kind.APIPath()
	if r.namespace != AllNamespaces {
		path += "/namespaces/" + url.PathEscape(r.namespace)
	}
	return path + "/" + r.kind.Plural
}

func (r Resources[T]) objectPath(name string) string {
	return r.collectionPath() + "/" + url.PathEscape(name)
}

// callForObject sends a request, and decodes the response as an object of type T.
func (r Resources[T]) callForObject(ctx context.Context, method, path string, in any) (T, error) {
	obj := r.kind.New().(T)
	if err := r.client.call(ctx, method, path, nil, in, obj); err != nil {
		var none T
		return none, err
	}
	return obj, nil
}

// Get returns the object with the given name.
func (r Resources[T]) Get(ctx context.Context, name string) (T, error) {
	return r.callForObject(ctx, http.MethodGet, r.objectPath(name), nil)
}

// Create stores a new object, and returns the stored object. The object takes effect when its Ready condition
// becomes true. Use [Resources.Await] to wait for that.
func (r Resources[T]) Create(ctx context.Context, obj T) (T, error) {
	return r.callForObject(ctx, http.MethodPost, r.collectionPath(), obj)
}

// Replace updates an object's spec, labels and annotations. If obj has a resource version and the stored object
// has changed since that version, Replace returns a conflict error.
func (r Resources[T]) Replace(ctx context.Context, obj T) (T, error) {
	return r.callForObject(ctx, http.MethodPut, r.objectPath(obj.GetName()), obj)
}

// DeleteOptions holds the options for a deletion.
type DeleteOptions struct {
	// Force, if true, deletes an object or an archive even if it is in use. Without Force, that is a conflict error.
	Force bool
	// DeleteState deletes a function even if its keyspace, which is deleted with it, holds data.
	DeleteState bool
}

func (o DeleteOptions) query() url.Values {
	query := url.Values{}
	if o.Force {
		query.Set("force", "true")
	}
	if o.DeleteState {
		query.Set("deleteState", "true")
	}
	return query
}

// Delete deletes the object with the given name.
func (r Resources[T]) Delete(ctx context.Context, name string, opts DeleteOptions) error {
	return r.client.call(ctx, http.MethodDelete, r.objectPath(name), opts.query(), nil, nil)
}

// ListOptions filters a list or a watch. Selectors use Kubernetes' syntax.
type ListOptions struct {
	LabelSelector string
	// FieldSelector can test metadata.name and metadata.namespace.
	FieldSelector string
	// ResourceVersion is the point from which a watch starts. If it is empty, the watch begins with an ADDED event for
	// each existing object.
	ResourceVersion string
}

func (o ListOptions) query() url.Values {
	return url.Values{"labelSelector": {o.LabelSelector}, "fieldSelector": {o.FieldSelector}, "resourceVersion": {o.ResourceVersion}}
}

// A List is a snapshot of some objects, and the resource version at which the snapshot was taken.
type List[T v1.Object] struct {
	Items           []T
	ResourceVersion string
}

// List returns the objects that opts selects, sorted by namespace and name.
func (r Resources[T]) List(ctx context.Context, opts ListOptions) (List[T], error) {
	var response struct {
		Metadata metav1.ListMeta
		Items    []json.RawMessage
	}
	if err := r.client.call(ctx, http.MethodGet, r.collectionPath(), opts.query(), nil, &response); err != nil {
		return List[T]{}, err
	}
	list := List[T]{Items: make([]T, len(response.Items)), ResourceVersion: response.Metadata.ResourceVersion}
	for i, item := range response.Items {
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

// Watch yields changes to the objects that opts selects. It ends when the caller leaves the loop, or after it
// yields an error. It yields an error when ctx ends or the connection breaks, and it does not reconnect. The error
// is Expired if the server no longer has every change since opts.ResourceVersion.
func (r Resources[T]) Watch(ctx context.Context, opts ListOptions) iter.Seq2[Event[T], error] {
	return func(yield func(Event[T], error) bool) {
		query := opts.query()
		query.Set("watch", "true")
		body, err := r.client.openStream(ctx, r.collectionPath(), query)
		if err != nil {
			yield(Event[T]{}, err)
			return
		}
		defer body.Close()
		decoder := json.NewDecoder(body)
		for {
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
	err := decoder.Decode(&raw)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Event[T]{}, fmt.Errorf("the server ended the watch: %w", io.ErrUnexpectedEOF)
	}
	if err != nil {
		return Event[T]{}, err
	}
	if raw.Type == watch.Error {
		reported := new(apierrors.StatusError)
		if err := json.Unmarshal(raw.Object, &reported.ErrStatus); err != nil {
			return Event[T]{}, err
		}
		return Event[T]{}, reported
	}
	event := Event[T]{Type: raw.Type, Object: r.kind.New().(T)}
	return event, json.Unmarshal(raw.Object, event.Object)
}

// Await waits until done returns true for the named object, and returns that object. It returns a NotFound error
// if the object does not exist or is deleted. Along with an error, it returns the last state of the object that it
// saw, if it saw any.
func (r Resources[T]) Await(ctx context.Context, name string, done func(T) bool) (T, error) {
	var obj T
	isDone := func(seen T) bool {
		obj = seen
		return done(seen)
	}
	for {
		err := r.getAndWatch(ctx, name, isDone)
		// A server that is reloading ends its watches, and then answers again. A server that has stopped fails the next request.
		if !apierrors.IsResourceExpired(err) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return obj, err
		}
		select {
		case <-time.After(rewatchPause):
		case <-ctx.Done():
			return obj, ctx.Err()
		}
	}
}

// rewatchPause is how long Await waits before it watches an object again.
const rewatchPause = 200 * time.Millisecond

// getAndWatch reads an object, and then watches it until done reports true or the watch ends.
func (r Resources[T]) getAndWatch(ctx context.Context, name string, done func(T) bool) error {
	obj, err := r.Get(ctx, name)
	if err != nil || done(obj) {
		return err
	}
	opts := ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: obj.GetResourceVersion()}
	for event, err := range r.Watch(ctx, opts) {
		if err != nil {
			return err
		}
		if event.Type == watch.Deleted {
			return apierrors.NewNotFound(r.kind.Resource(), name)
		}
		if done(event.Object) {
			break
		}
	}
	return nil
}
