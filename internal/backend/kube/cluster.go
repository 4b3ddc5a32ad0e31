// Package kube is the Kubernetes backend: custom resources as the store, and pods
// as runtimes. It speaks to the API server through client-go's REST client alone,
// since the full clientset would double the time that the first build takes.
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Labels of the objects that Stoke makes. The last two are Fission's.
const (
	// InstallationLabel holds the namespace of the installation that made an object.
	InstallationLabel = "stoke/installation"
	FunctionLabel     = "functionName"
	EnvironmentLabel  = "environmentName"
)

// callTimeout bounds every request but a watch.
const callTimeout = 30 * time.Second

// A Cluster is a connection to an API server.
type Cluster struct {
	Config *rest.Config
	// Namespace is the pod's own, or that of the kubeconfig's context.
	Namespace string
	rest      *rest.RESTClient
}

// Connect uses a context of the kubeconfig, by default its current one, or in a
// pod the service account. It makes no request.
func Connect(kubeContext string) (*Cluster, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{CurrentContext: kubeContext})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no Kubernetes cluster is configured; set %s to a kubeconfig", clientcmd.RecommendedConfigPathEnvVar)
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	c := &Cluster{Config: config}
	if c.Namespace, _, err = loader.Namespace(); err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.GroupVersion, config.APIPath = &corev1.SchemeGroupVersion, "/api"
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.WarningHandler = "stoke", rest.NoWarnings{}
	config.QPS = -1 // callers bound their own parallelism, and the API server has fair queues
	c.rest, err = rest.RESTClientFor(config)
	return c, err
}

// A Resource is a kind of Kubernetes object, as URLs name it.
type Resource struct{ APIVersion, Plural string }

// The resources that Stoke uses beside its own.
var (
	Pods    = Resource{"v1", "pods"}
	Secrets = Resource{"v1", "secrets"}
	events  = Resource{"v1", "events"}
	leases  = Resource{"coordination.k8s.io/v1", "leases"}
)

// Path returns that of an object, or with no name that of a collection. With no
// namespace it is the whole cluster's.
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

// Get decodes what is at a path into out.
func (c *Cluster) Get(ctx context.Context, path string, query url.Values, out any) error {
	return send(ctx, c.request(http.MethodGet, path, query), nil, out)
}

// Call sends in, and decodes the answer into out. Either may be nil.
func (c *Cluster) Call(ctx context.Context, method, path string, in, out any) error {
	req := c.request(method, path, nil)
	if method == http.MethodPatch {
		req.SetHeader("Content-Type", string(types.MergePatchType))
	}
	return send(ctx, req, in, out)
}

// Apply makes the object at a path what in says, creating it if need be.
func (c *Cluster) Apply(ctx context.Context, path string, in any) error {
	req := c.request(http.MethodPatch, path, url.Values{"fieldManager": {"stoke"}, "force": {"true"}})
	return send(ctx, req.SetHeader("Content-Type", string(types.ApplyPatchType)), in, nil)
}

func (c *Cluster) request(method, path string, query url.Values) *rest.Request {
	req := c.rest.Verb(method).AbsPath(path).SetHeader("Content-Type", runtime.ContentTypeJSON)
	for name := range query {
		req.Param(name, query.Get(name))
	}
	return req
}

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
	if err := result.Error(); errors.As(err, new(*url.Error)) {
		return fmt.Errorf("cannot reach Kubernetes' API server: %w", err)
	} else if err != nil || out == nil {
		return err
	}
	data, _ := result.Raw() // its error is the one above, with less detail
	return json.Unmarshal(data, out)
}

// Made selects the objects that an installation has made.
func Made(installation string) url.Values {
	return url.Values{"labelSelector": {InstallationLabel + "=" + installation}}
}

// List passes on a collection's items a page at a time, and returns the resource version to watch from.
func (c *Cluster) List(ctx context.Context, path string, query url.Values, each func(json.RawMessage) error) (string, error) {
	for query.Set("limit", "250"); ; {
		var page struct {
			Metadata metav1.ListMeta
			Items    []json.RawMessage
		}
		err := c.Get(ctx, path, query, &page)
		for i := 0; err == nil && i < len(page.Items); i++ {
			err = each(page.Items[i])
		}
		if err != nil || page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, err
		}
		query.Set("continue", page.Metadata.Continue)
	}
}
