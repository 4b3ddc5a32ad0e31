package admin

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/backend/kube"
)

const (
	// defaultInstallation is the namespace in which FindInstallation looks first.
	defaultInstallation = "stoke"
	apiPort             = "8889"
)

// Connect returns a client for the named context of the kubeconfig, or for the current context if the name is empty.
func Connect(kubeContext string) (*Cluster, error) { return kube.Connect(kubeContext) }

// A Cluster is a client of a Kubernetes API server.
type Cluster = kube.Cluster

// roleSelector returns a query that selects the objects of one of Stoke's roles, such as control or router.
func roleSelector(role string) url.Values {
	return url.Values{"labelSelector": {"app.kubernetes.io/name=stoke,app.kubernetes.io/component=" + role}}
}

func listRolePods(ctx context.Context, c *Cluster, installation, role string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.Get(ctx, kube.Pods.Path(installation), roleSelector(role), &list)
	return list.Items, err
}

// FindInstallation returns the namespace that Stoke is installed in. It looks in the namespace "stoke" first,
// and then in the whole cluster. It returns an error if that search finds no installation, or several.
func FindInstallation(ctx context.Context, c *Cluster) (string, error) {
	var list struct{ Items []workload }
	err := c.Get(ctx, deployments.Path(defaultInstallation), roleSelector("control"), &list)
	if len(list.Items) == 0 && (err == nil || apierrors.IsForbidden(err)) {
		err = c.Get(ctx, deployments.Path(""), roleSelector("control"), &list)
	}
	var found []string
	for _, deployment := range list.Items {
		found = append(found, deployment.Metadata.Namespace)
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

// ForwardAPI forwards a local port to an installation's API until ctx ends. It returns
// a client configuration with that port, and with the API token from the installation's Secret.
func ForwardAPI(ctx context.Context, c *Cluster, installation string) (client.Config, error) {
	var secret corev1.Secret
	if err := c.Get(ctx, kube.Secrets.Path(installation, kube.KeysSecret), nil, &secret); err != nil {
		return client.Config{}, fmt.Errorf("read the token in namespace %s: %w", installation, err)
	}
	pods, err := listRolePods(ctx, c, installation, "control")
	if err != nil {
		return client.Config{}, err
	}
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return kube.IsReady(&pod) && pod.DeletionTimestamp == nil })
	if i < 0 {
		return client.Config{}, fmt.Errorf("no control pod is ready in namespace %s; the first lines of 'stoke check' say why", installation)
	}
	port, err := forwardPort(ctx, c, &pods[i], apiPort)
	if err != nil {
		return client.Config{}, fmt.Errorf("forward a port to %s: %w", pods[i].Name, err)
	}
	return client.Config{Server: fmt.Sprint("http://127.0.0.1:", port), Token: string(secret.Data[kube.TokenItem])}, nil
}
