package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Resources returns the raw JSON of every object in Fission's API group that is in a namespace.
// An empty namespace means the whole cluster.
func (f *Fission) Resources(ctx context.Context, namespace string) ([]json.RawMessage, error) {
	c := f.Cluster
	var discovery metav1.APIResourceList
	err := c.Get(ctx, "/apis/"+v1.APIVersion, nil, &discovery)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the cluster at %s has none of Fission's CRDs", c.Config.Host)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the cluster: %w", err)
	}

	var objects []json.RawMessage
	for _, resource := range discovery.APIResources {
		isSubresource := strings.Contains(resource.Name, "/")
		if isSubresource || (!resource.Namespaced && namespace != "") {
			continue
		}
		path := kube.Resource{APIVersion: v1.APIVersion, Plural: resource.Name}.Path(namespace)
		_, err := c.List(ctx, path, url.Values{}, func(item json.RawMessage) error {
			objects = append(objects, item)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// GetSecretOrConfigMap reads a Secret or a ConfigMap from a cluster.
func (f *Fission) GetSecretOrConfigMap(ctx context.Context, k *kind.Kind, key store.Key) (v1.Object, error) {
	return (&kube.Store{Cluster: f.Cluster}).Get(ctx, k, key)
}
