// Package admin is what is done to an installation from outside it: preparing a
// cluster, cleaning up, inspecting, and reaching its API.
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
	// format numbers what stored resources mean. A release that changes that raises
	// it, and earlier ones then refuse the cluster.
	format           = 1
	formatAnnotation = "stoke/format"
)

var definitions = kube.Resource{APIVersion: "apiextensions.k8s.io/v1", Plural: "customresourcedefinitions"}

// Install readies a cluster for this release: it installs or updates the CRDs,
// and makes the keys if there are none. If it refuses, it has changed nothing.
func Install(ctx context.Context, c *kube.Cluster) error {
	if err := checkNoFission(ctx, c); err != nil {
		return err
	}
	crds, err := loadDefinitions()
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if err := checkFormat(ctx, c, crd.GetName()); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		if err := define(ctx, c, crd); err != nil {
			return fmt.Errorf("install the CRD %s: %w", crd.GetName(), err)
		}
	}
	secret := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: kube.KeysSecret}, StringData: kube.NewKeys()}
	if err := c.Call(ctx, http.MethodPost, kube.Secrets.Path(c.Namespace), secret, nil); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func loadDefinitions() (crds []*unstructured.Unstructured, err error) {
	paths, err := fs.Glob(deploy.CRDs, "chart/crds/*.yaml")
	for _, path := range paths {
		crd := &unstructured.Unstructured{}
		data, err := deploy.CRDs.ReadFile(path)
		if err == nil {
			err = yaml.Unmarshal(data, crd)
		}
		if err != nil {
			return nil, err
		}
		crd.SetAnnotations(map[string]string{formatAnnotation: strconv.Itoa(format)})
		crds = append(crds, crd)
	}
	return crds, err
}

// A definition is as much of a CRD as is read back.
type definition struct {
	Metadata metav1.ObjectMeta
	Status   struct{ Conditions []metav1.Condition }
}

func checkFormat(ctx context.Context, c *kube.Cluster, name string) error {
	var stored definition
	if err := c.Get(ctx, definitions.Path("", name), nil, &stored); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if found, _ := strconv.Atoi(stored.Metadata.Annotations[formatAnnotation]); found > format {
		return fmt.Errorf("%s was installed by a newer Stoke (format %d, and this one reads up to %d); install that release or a later one", name, found, format)
	}
	return nil
}

func define(ctx context.Context, c *kube.Cluster, crd *unstructured.Unstructured) error {
	path := definitions.Path("", crd.GetName())
	if err := c.Apply(ctx, path, crd); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		var stored definition
		err := c.Get(ctx, path, nil, &stored)
		return slices.ContainsFunc(stored.Status.Conditions, func(c metav1.Condition) bool {
			return c.Type == "Established" && c.Status == metav1.ConditionTrue
		}), err
	})
}

// Uninstall deletes what an installation made for itself in some namespaces, or
// with none in all. The CRDs stay, and users' resources with them.
func Uninstall(ctx context.Context, c *kube.Cluster, namespaces []string) error {
	// A control process that is still draining would replace the pods.
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		pods, err := podsOf(ctx, c, c.Namespace, "control")
		return len(pods) == 0, err
	})
	if err != nil {
		return fmt.Errorf("wait for the control pods to end: %w", err)
	}
	for _, scope := range store.Scopes(namespaces) {
		for _, resource := range []kube.Resource{kube.Pods, kube.NetworkPolicies} {
			if err := deleteMade(ctx, c, resource, scope); err != nil {
				return err
			}
		}
	}
	for _, resource := range kube.Entrances {
		if err := deleteMade(ctx, c, resource, c.Namespace); err != nil {
			return err
		}
	}
	return deleteAt(ctx, c, kube.Secrets.Path(c.Namespace, kube.KeysSecret))
}

func deleteMade(ctx context.Context, c *kube.Cluster, resource kube.Resource, namespace string) error {
	var list metav1.PartialObjectMetadataList
	if err := c.Get(ctx, resource.Path(namespace), kube.Made(c.Namespace), &list); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	for _, item := range list.Items {
		if err := deleteAt(ctx, c, resource.Path(item.Namespace, item.Name)); err != nil {
			return err
		}
	}
	return nil
}

func deleteAt(ctx context.Context, c *kube.Cluster, path string) error {
	if err := c.Call(ctx, http.MethodDelete, path, nil, nil); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
