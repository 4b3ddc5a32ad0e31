package admin

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/backend/kube"
)

const (
	usualNamespace = "stoke"
	apiPort        = "8889"
)

// Connect reaches a cluster by a context of the kubeconfig, by default its current one.
func Connect(kubeContext string) (*Cluster, error) { return kube.Connect(kubeContext) }

// A Cluster is a connection to an API server.
type Cluster = kube.Cluster

func selecting(role string) url.Values {
	return url.Values{"labelSelector": {"app.kubernetes.io/name=stoke,app.kubernetes.io/component=" + role}}
}

func podsOf(ctx context.Context, c *Cluster, installation, role string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.Get(ctx, kube.Pods.Path(installation), selecting(role), &list)
	return list.Items, err
}

// Locate returns the namespace that Stoke is installed in.
func Locate(ctx context.Context, c *Cluster) (string, error) {
	var list struct{ Items []workload }
	err := c.Get(ctx, deployments.Path(usualNamespace), selecting("control"), &list)
	if len(list.Items) == 0 && (err == nil || apierrors.IsForbidden(err)) {
		err = c.Get(ctx, deployments.Path(""), selecting("control"), &list)
	}
	var found []string
	for _, d := range list.Items {
		found = append(found, d.Metadata.Namespace)
	}
	switch {
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("name the namespace that Stoke is installed in with --installation, since it cannot be looked for: %w", err)
	case err != nil:
		return "", fmt.Errorf("cannot reach the cluster: %w", err)
	case len(found) == 0:
		return "", fmt.Errorf("the cluster at %s has no Stoke; install it with helm", c.Config.Host)
	case len(found) > 1:
		return "", fmt.Errorf("the cluster has Stoke in namespaces %s; choose one with --installation", strings.Join(found, " and "))
	}
	return found[0], nil
}

// Reach reads an installation's token, and forwards a port to its API until ctx ends.
func Reach(ctx context.Context, c *Cluster, installation string) (client.Config, error) {
	var secret corev1.Secret
	if err := c.Get(ctx, kube.Secrets.Path(installation, kube.KeysSecret), nil, &secret); err != nil {
		return client.Config{}, fmt.Errorf("read the token in namespace %s: %w", installation, err)
	}
	pods, err := podsOf(ctx, c, installation, "control")
	if err != nil {
		return client.Config{}, err
	}
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return kube.IsReady(&pod) && pod.DeletionTimestamp == nil })
	if i < 0 {
		return client.Config{}, fmt.Errorf("no control pod is ready in namespace %s; the first lines of 'stoke check' say why", installation)
	}
	port, err := forward(ctx, c.Config, kube.Pods.Path(installation, pods[i].Name, "portforward"), apiPort)
	if err != nil {
		return client.Config{}, fmt.Errorf("forward a port to %s: %w", pods[i].Name, err)
	}
	return client.Config{Server: fmt.Sprint("http://127.0.0.1:", port), Token: string(secret.Data[kube.TokenItem])}, nil
}

func forward(ctx context.Context, config *rest.Config, path, podPort string) (port uint16, err error) {
	target, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return 0, err
	}
	target = target.JoinPath(path)
	// As kubectl does, try a WebSocket, which proxies let through, and then plain SPDY.
	tunnel, err := portforward.NewSPDYOverWebsocketDialerForStreaming(target, config)
	if err != nil {
		return 0, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return 0, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	dialer := portforward.NewFallbackDialerForStreaming(tunnel, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})

	ready, failed := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreaming(dialer, []string{"127.0.0.1"}, []string{"0:" + podPort}, ctx.Done(), ready, io.Discard, io.Discard)
	if err != nil {
		return 0, err
	}
	go func() { failed <- forwarder.ForwardPorts() }()
	select {
	case err := <-failed:
		return 0, err
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return 0, err
	}
	return ports[0].Local, nil
}
