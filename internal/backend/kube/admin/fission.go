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

// A workload is as much of a Deployment or a DaemonSet as is read.
type workload struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Replicas int
		Template corev1.PodTemplateSpec
	}
	Status struct{ ReadyReplicas, DesiredNumberScheduled, NumberReady int }
}

// checkNoFission fails if Fission would act on the same resources as Stoke. The
// chart's refusals.yaml looks for the same things.
func checkNoFission(ctx context.Context, c *kube.Cluster) error {
	var found []string
	var list struct{ Items []workload }
	if err := c.Get(ctx, deployments.Path(""), nil, &list); err != nil {
		return err
	}
	for _, d := range list.Items {
		if slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
			return strings.Contains(c.Image+" "+strings.Join(c.Command, " "), "fission-bundle")
		}) {
			found = append(found, "Deployment "+d.Metadata.Namespace+"/"+d.Metadata.Name)
		}
	}

	type webhook struct{ Name string }
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		var list struct {
			Items []struct {
				Metadata metav1.ObjectMeta
				Webhooks []webhook
			}
		}
		resource := kube.Resource{APIVersion: "admissionregistration.k8s.io/v1", Plural: strings.ToLower(kind) + "s"}
		if err := c.Get(ctx, resource.Path(""), nil, &list); err != nil {
			return err
		}
		for _, item := range list.Items {
			if slices.ContainsFunc(item.Webhooks, func(w webhook) bool { return strings.HasSuffix(w.Name, ".fission.io") }) {
				found = append(found, kind+" "+item.Metadata.Name)
			}
		}
	}
	if len(found) > 0 {
		return fmt.Errorf("the cluster still runs Fission (%s), which would act on the same resources as Stoke; uninstall it first, and keep its CRDs", strings.Join(found, ", "))
	}
	return nil
}
