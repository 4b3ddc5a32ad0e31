package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// minKubernetesVersion is the first version that enables the sleep action in preStop hooks, which function pods use.
var minKubernetesVersion = version.MajorMinor(1, 30)

// Preflight checks whether Stoke can be installed in a cluster: Kubernetes must be recent enough, and Fission must not be running.
func Preflight(ctx context.Context, c *kube.Cluster) []v1.Check {
	var server struct{ GitVersion string }
	if err := c.Get(ctx, "/version", nil, &server); err != nil {
		return []v1.Check{condition.HealthCheck("kubernetes", "", err)}
	}
	return []v1.Check{
		condition.HealthCheck("kubernetes", server.GitVersion, checkKubernetesVersion(server.GitVersion)),
		condition.HealthCheck("fission", "not installed", checkNoFission(ctx, c)),
	}
}

func checkKubernetesVersion(gitVersion string) error {
	parsed, err := version.ParseGeneric(gitVersion)
	if err != nil {
		return err
	}
	if !parsed.AtLeast(minKubernetesVersion) {
		return fmt.Errorf("the cluster is %s, and Stoke needs %s or later", gitVersion, minKubernetesVersion)
	}
	return nil
}

// Inspect checks whether the control, router and collector pods of an installation are ready.
// It asks Kubernetes, because Stoke's own API cannot answer while its pods are down.
func Inspect(ctx context.Context, c *kube.Cluster, installation string) []v1.Check {
	roles := []struct {
		name     string
		resource kube.Resource
	}{
		{"control", deployments},
		{"router", deployments},
		{"collector", daemonSets},
	}
	var checks []v1.Check
	for _, role := range roles {
		var found workload
		err := c.Get(ctx, role.resource.Path(installation, "stoke-"+role.name), nil, &found)
		if apierrors.IsNotFound(err) && role.name == "collector" {
			continue // The collector is optional.
		}
		// In each sum, one field belongs to Deployments and the other to DaemonSets, so one of the two is zero.
		ready := found.Status.ReadyReplicas + found.Status.NumberReady
		desired := found.Spec.Replicas + found.Status.DesiredNumberScheduled
		summary := fmt.Sprintf("%d of %d ready", ready, desired)
		// The counts are not enough. During an upgrade, old pods can be ready in full number while the new pods fail.
		problems := describeUnreadyPods(ctx, c, installation, role.name)
		isHealthy := ready > 0 && ready >= desired && problems == ""
		if err == nil && !isHealthy {
			err = errors.New(summary + problems)
		}
		checks = append(checks, condition.HealthCheck(role.name+" pods", summary, err))
	}
	return checks
}

// describeUnreadyPods returns "; NAME: REASON" for each of a role's pods that is neither ready nor terminating.
func describeUnreadyPods(ctx context.Context, c *kube.Cluster, installation, role string) string {
	pods, _ := listRolePods(ctx, c, installation, role) // If the list fails, the caller still reports the number of ready pods.
	var text strings.Builder
	for i := range pods {
		pod := &pods[i]
		if !kube.IsReady(pod) && pod.DeletionTimestamp == nil {
			fmt.Fprintf(&text, "; %s: %s", pod.Name, cmp.Or(kube.PendingReason(pod), "it is not ready"))
		}
	}
	return text.String()
}
