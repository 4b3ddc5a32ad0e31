// Package kube is the Kubernetes backend. It stores Stoke's resources as custom resources, and runs
// runtimes and builders as pods. It also elects the leader, and keeps the Ingresses, HTTPRoutes and
// network policies that routes and functions need.
//
// The package uses only client-go's REST client to call the API server. Importing the full
// clientset would double the time that it takes to compile Stoke from scratch.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Labels of the objects that Stoke creates.
const (
	// InstallationLabel holds the namespace of the installation that created an object.
	InstallationLabel = "stoke/installation"
	// FunctionLabel holds the name of the function that a pod has loaded. Fission uses the same label.
	FunctionLabel = "functionName"
	// EnvironmentLabel holds the name of a pod's environment. Fission uses the same label.
	EnvironmentLabel = "environmentName"
)

// callTimeout is the time limit of every request to the API server, except for watches.
const callTimeout = 30 * time.Second

// listPageSize is the number of items that [Cluster.List] requests at a time.
const listPageSize = "250"

// A Cluster is a client of a Kubernetes API server.
type Cluster struct {
	Config *rest.Config
	// Namespace is the namespace of the pod that this process runs in.
	// Outside a pod, it is the namespace of the kubeconfig's context.
	Namespace string
	rest      *rest.RESTClient
}

// Connect returns a client for the named context of the kubeconfig, or for the current context
// if the name is empty. Inside a pod it uses the pod's service account. It sends no request.
func Connect(kubeContext string) (*Cluster, error) {
	overrides := &clientcmd.ConfigOverrides{CurrentContext: kubeContext}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no Kubernetes cluster is configured; set %s to a kubeconfig", clientcmd.RecommendedConfigPathEnvVar)
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, err
	}

	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.APIPath = "/api"
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = "stoke"
	config.WarningHandler = rest.NoWarnings{}
	// Client-side rate limiting is off. Callers limit their own concurrency, and the API server queues requests fairly.
	config.QPS = -1
	client, err := rest.RESTClientFor(config)
	return &Cluster{Config: config, Namespace: namespace, rest: client}, err
}

// A Resource identifies a kind of Kubernetes object by the parts that appear in its URLs.
type Resource struct{ APIVersion, Plural string }

// Built-in Kubernetes resources that Stoke uses.
var (
	Pods    = Resource{"v1", "pods"}
	Secrets = Resource{"v1", "secrets"}
	events  = Resource{"v1", "events"}
	leases  = Resource{"coordination.k8s.io/v1", "leases"}
)

// Path returns the URL path of the named object, or of the collection if no name is given.
// A second name selects a subresource. With an empty namespace, the path covers the whole cluster.
func (r Resource) Path(namespace string, name ...string) string {
	root := "/apis"
	if r.APIVersion == "v1" {
		root = "/api"
	}
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join(root, r.APIVersion, namespace, r.Plural, path.Join(name...))
}

// Get requests a path, and decodes the JSON response into out.
func (c *Cluster) Get(ctx context.Context, path string, query url.Values, out any) error {
	return send(ctx, c.newRequest(http.MethodGet, path, query), nil, out)
}

// Call sends a request with in as its JSON body, and decodes the response into out.
// Both in and out may be nil. A PATCH is sent as a JSON merge patch.
func (c *Cluster) Call(ctx context.Context, method, path string, in, out any) error {
	req := c.newRequest(method, path, nil)
	if method == http.MethodPatch {
		req.SetHeader("Content-Type", string(types.MergePatchType))
	}
	return send(ctx, req, in, out)
}

// Apply creates or updates the object at a path to match the manifest, with a forced server-side apply.
func (c *Cluster) Apply(ctx context.Context, path string, manifest any) error {
	req := c.newRequest(http.MethodPatch, path, url.Values{"fieldManager": {"stoke"}, "force": {"true"}})
	req.SetHeader("Content-Type", string(types.ApplyPatchType))
	return send(ctx, req, manifest, nil)
}

// DeleteIfExists deletes the object at a path. It is not an error if the object does not exist.
func (c *Cluster) DeleteIfExists(ctx context.Context, path string) error {
	return ignoreNotFound(c.Call(ctx, http.MethodDelete, path, nil, nil))
}

// List calls visit with each item of a collection, which it fetches a page at a time.
// It returns the resource version from which a watch can continue.
func (c *Cluster) List(ctx context.Context, path string, query url.Values, visit func(json.RawMessage) error) (string, error) {
	query.Set("limit", listPageSize)
	for {
		var page struct {
			Metadata metav1.ListMeta
			Items    []json.RawMessage
		}
		if err := c.Get(ctx, path, query, &page); err != nil {
			return page.Metadata.ResourceVersion, err
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return page.Metadata.ResourceVersion, err
			}
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// OwnedSelector returns a query that selects the objects that an installation has created.
func OwnedSelector(installation string) url.Values {
	return url.Values{"labelSelector": {InstallationLabel + "=" + installation}}
}

func (c *Cluster) newRequest(method, path string, query url.Values) *rest.Request {
	req := c.rest.Verb(method).AbsPath(path).SetHeader("Content-Type", runtime.ContentTypeJSON)
	for name := range query {
		req.Param(name, query.Get(name))
	}
	return req
}

// send sends req with in as its JSON body, and decodes the response into out. Both in and out may be nil.
func send(ctx context.Context, req *rest.Request, in, out any) error {
	if in != nil {
		body, err := json.Marshal(in)
		if err != nil {
			return err
		}
		req.Body(body)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result := req.Do(ctx)
	err := result.Error()
	if errors.As(err, new(*url.Error)) {
		return fmt.Errorf("cannot reach Kubernetes' API server: %w", err)
	}
	if err != nil || out == nil {
		return err
	}
	data, _ := result.Raw() // Raw's error is a less detailed form of result.Error, which was checked above.
	return json.Unmarshal(data, out)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
