package admin

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// oldest is the first Kubernetes whose pods can sleep before they stop.
var oldest = version.MajorMinor(1, 30)

// Preflight says whether Stoke can be installed in a cluster.
func Preflight(ctx context.Context, c *kube.Cluster) []v1.Check {
	var server struct{ GitVersion string }
	if err := c.Get(ctx, "/version", nil, &server); err != nil {
		return []v1.Check{condition.Check("kubernetes", "", err)}
	}
	found, err := version.ParseGeneric(server.GitVersion)
	if err == nil && !found.AtLeast(oldest) {
		err = fmt.Errorf("the cluster is %s, and Stoke needs %s or later", server.GitVersion, oldest)
	}
	return []v1.Check{condition.Check("kubernetes", server.GitVersion, err), condition.Check("fission", "not installed", checkNoFission(ctx, c))}
}

// Inspect says whether an installation's pods run, which it cannot itself when they do not.
func Inspect(ctx context.Context, c *kube.Cluster, installation string) (checks []v1.Check) {
	for _, part := range []struct {
		role     string
		resource kube.Resource
	}{{"control", deployments}, {"router", deployments}, {"collector", daemonSets}} {
		var w workload
		err := c.Get(ctx, part.resource.Path(installation, "stoke-"+part.role), nil, &w)
		if apierrors.IsNotFound(err) && part.resource == daemonSets {
			continue // it is optional
		}
		ready, wanted := w.Status.ReadyReplicas+w.Status.NumberReady, w.Spec.Replicas+w.Status.DesiredNumberScheduled
		count := fmt.Sprintf("%d of %d ready", ready, wanted)
		// During an upgrade, old pods can make up the count while new ones fail.
		if why := obstacles(ctx, c, installation, part.role); err == nil && (ready < wanted || ready == 0 || why != "") {
			err = fmt.Errorf("%s%s", count, why)
		}
		checks = append(checks, condition.Check(part.role+" pods", count, err))
	}
	return checks
}

func obstacles(ctx context.Context, c *kube.Cluster, installation, role string) string {
	pods, _ := podsOf(ctx, c, installation, role) // the count says enough without them
	var text strings.Builder
	for i := range pods {
		if !kube.IsReady(&pods[i]) && pods[i].DeletionTimestamp == nil {
			fmt.Fprintf(&text, "; %s: %s", pods[i].Name, cmp.Or(kube.Obstacle(&pods[i]), "it is not ready"))
		}
	}
	return text.String()
}
