// Package admin manages a Kubernetes installation of Stoke from the outside, for the CLI and the chart's hooks.
// It prepares a cluster, cleans up after an uninstall, checks the installation's pods, and forwards a port
// to its API. It also reads the resources and archives of a Fission installation, for migration.
package admin

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/stokefn/stoke/deploy"
	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// storageFormat is the version of the meaning of stored resources. A release that changes their
	// meaning must increase it, so that older releases refuse to be installed in an upgraded cluster.
	storageFormat = 1
	// formatAnnotation is set on each CRD. It holds the storageFormat of the release that installed the CRD.
	formatAnnotation = "stoke/format"

	crdPollInterval         = 50 * time.Millisecond
	crdEstablishTimeout     = time.Minute
	controlPodsPollInterval = 500 * time.Millisecond
)

var crdResource = kube.Resource{APIVersion: "apiextensions.k8s.io/v1", Plural: "customresourcedefinitions"}

// Install prepares a cluster for this release of Stoke. It installs or updates the CRDs, and creates
// the keys Secret if that is missing. If the cluster runs Fission, or has the CRDs of a
// newer Stoke, Install returns an error before it changes anything.
func Install(ctx context.Context, c *kube.Cluster) error {
	if err := checkNoFission(ctx, c); err != nil {
		return err
	}
	crds, err := loadEmbeddedCRDs()
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if err := checkStorageFormat(ctx, c, crd.GetName()); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		if err := applyCRD(ctx, c, crd); err != nil {
			return fmt.Errorf("install the CRD %s: %w", crd.GetName(), err)
		}
	}
	return createKeysIfMissing(ctx, c)
}

func createKeysIfMissing(ctx context.Context, c *kube.Cluster) error {
	secret := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: kube.KeysSecret}, StringData: kube.NewKeys()}
	err := c.Call(ctx, http.MethodPost, kube.Secrets.Path(c.Namespace), secret, nil)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// loadEmbeddedCRDs returns the CRDs that are embedded in this program, annotated with its storageFormat.
func loadEmbeddedCRDs() ([]*unstructured.Unstructured, error) {
	paths, err := fs.Glob(deploy.CRDs, "chart/crds/*.yaml")
	if err != nil {
		return nil, err
	}
	var crds []*unstructured.Unstructured
	for _, path := range paths {
		data, err := deploy.CRDs.ReadFile(path)
		if err != nil {
			return nil, err
		}
		crd := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(data, crd); err != nil {
			return nil, err
		}
		crd.SetAnnotations(map[string]string{formatAnnotation: strconv.Itoa(storageFormat)})
		crds = append(crds, crd)
	}
	return crds, nil
}

// A storedCRD holds the fields that this package reads from a CRD in the cluster.
type storedCRD struct {
	Metadata metav1.ObjectMeta
	Status   struct{ Conditions []metav1.Condition }
}

func (crd storedCRD) isEstablished() bool {
	return slices.ContainsFunc(crd.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type == "Established" && c.Status == metav1.ConditionTrue
	})
}

// checkStorageFormat returns an error if the named CRD was installed by a release with a newer storageFormat.
func checkStorageFormat(ctx context.Context, c *kube.Cluster, name string) error {
	var stored storedCRD
	err := c.Get(ctx, crdResource.Path("", name), nil, &stored)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	installedFormat, _ := strconv.Atoi(stored.Metadata.Annotations[formatAnnotation])
	if installedFormat > storageFormat {
		return fmt.Errorf("%s was installed by a newer Stoke (format %d, and this one reads up to %d); install that release or a later one",
			name, installedFormat, storageFormat)
	}
	return nil
}

// applyCRD creates or updates a CRD, and waits until the API server serves it.
func applyCRD(ctx context.Context, c *kube.Cluster, crd *unstructured.Unstructured) error {
	path := crdResource.Path("", crd.GetName())
	if err := c.Apply(ctx, path, crd); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, crdPollInterval, crdEstablishTimeout, true, func(ctx context.Context) (bool, error) {
		var stored storedCRD
		err := c.Get(ctx, path, nil, &stored)
		return stored.isEstablished(), err
	})
}

// Uninstall deletes the objects that an installation created and that Helm does not manage: pods, network policies,
// Ingresses, HTTPRoutes and the keys Secret. It keeps the CRDs and the users' custom resources.
// The namespaces are those that the installation served, and an empty list means all namespaces.
func Uninstall(ctx context.Context, c *kube.Cluster, namespaces []string) error {
	// Wait for the control pods to end, because a control process that is still draining would replace the deleted pods.
	err := wait.PollUntilContextCancel(ctx, controlPodsPollInterval, true, func(ctx context.Context) (bool, error) {
		pods, err := listRolePods(ctx, c, c.Namespace, "control")
		return len(pods) == 0, err
	})
	if err != nil {
		return fmt.Errorf("wait for the control pods to end: %w", err)
	}
	for _, scope := range store.Scopes(namespaces) {
		for _, resource := range []kube.Resource{kube.Pods, kube.NetworkPolicies} {
			if err := deleteOwned(ctx, c, resource, scope); err != nil {
				return err
			}
		}
	}
	for _, resource := range kube.IngressResources {
		if err := deleteOwned(ctx, c, resource, c.Namespace); err != nil {
			return err
		}
	}
	return c.DeleteIfExists(ctx, kube.Secrets.Path(c.Namespace, kube.KeysSecret))
}

// deleteOwned deletes the objects of a resource in a namespace that carry this installation's label.
func deleteOwned(ctx context.Context, c *kube.Cluster, resource kube.Resource, namespace string) error {
	var list metav1.PartialObjectMetadataList
	err := c.Get(ctx, resource.Path(namespace), kube.OwnedSelector(c.Namespace), &list)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	for _, item := range list.Items {
		if err := c.DeleteIfExists(ctx, resource.Path(item.Namespace, item.Name)); err != nil {
			return err
		}
	}
	return nil
}
