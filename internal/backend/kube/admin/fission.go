package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stokefn/stoke/internal/backend/kube"
)

var (
	deployments = kube.Resource{APIVersion: "apps/v1", Plural: "deployments"}
	daemonSets  = kube.Resource{APIVersion: "apps/v1", Plural: "daemonsets"}
)

// A workload holds the fields of a Deployment or a DaemonSet that this package reads.
type workload struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Replicas int
		Template corev1.PodTemplateSpec
	}
	Status struct{ ReadyReplicas, DesiredNumberScheduled, NumberReady int }
}

// checkNoFission returns an error if the cluster has Fission's controllers or webhooks, which would act
// on the same custom resources as Stoke. The chart makes the same check in templates/refusals.yaml.
func checkNoFission(ctx context.Context, c *kube.Cluster) error {
	found, err := findFissionDeployments(ctx, c)
	if err != nil {
		return err
	}
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		webhooks, err := findFissionWebhooks(ctx, c, kind)
		if err != nil {
			return err
		}
		found = append(found, webhooks...)
	}
	if len(found) > 0 {
		return fmt.Errorf("the cluster still runs Fission (%s), which would act on the same resources as Stoke; uninstall it first, and keep its CRDs",
			strings.Join(found, ", "))
	}
	return nil
}

// findFissionDeployments returns "Deployment NAMESPACE/NAME" for each Deployment that runs Fission's program, fission-bundle.
func findFissionDeployments(ctx context.Context, c *kube.Cluster) ([]string, error) {
	var list struct{ Items []workload }
	if err := c.Get(ctx, deployments.Path(""), nil, &list); err != nil {
		return nil, err
	}
	runsFission := func(container corev1.Container) bool {
		return strings.Contains(container.Image+" "+strings.Join(container.Command, " "), "fission-bundle")
	}
	var found []string
	for _, deployment := range list.Items {
		if slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, runsFission) {
			found = append(found, "Deployment "+deployment.Metadata.Namespace+"/"+deployment.Metadata.Name)
		}
	}
	return found, nil
}

// findFissionWebhooks returns "KIND NAME" for each webhook configuration of a kind that contains one of Fission's webhooks.
func findFissionWebhooks(ctx context.Context, c *kube.Cluster, kind string) ([]string, error) {
	type webhook struct{ Name string }
	var list struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Webhooks []webhook
		}
	}
	resource := kube.Resource{APIVersion: "admissionregistration.k8s.io/v1", Plural: strings.ToLower(kind) + "s"}
	if err := c.Get(ctx, resource.Path(""), nil, &list); err != nil {
		return nil, err
	}
	var found []string
	for _, item := range list.Items {
		if slices.ContainsFunc(item.Webhooks, func(w webhook) bool { return strings.HasSuffix(w.Name, ".fission.io") }) {
			found = append(found, kind+" "+item.Metadata.Name)
		}
	}
	return found, nil
}
