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

// FissionResources returns the objects of all Fission's kinds, in a namespace or with none in all.
func FissionResources(ctx context.Context, c *Cluster, namespace string) (all []json.RawMessage, err error) {
	var kinds metav1.APIResourceList
	if err := c.Get(ctx, "/apis/"+v1.APIVersion, nil, &kinds); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the cluster at %s has none of Fission's CRDs", c.Config.Host)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach the cluster: %w", err)
	}
	for _, k := range kinds.APIResources {
		if strings.Contains(k.Name, "/") || (!k.Namespaced && namespace != "") {
			continue
		}
		_, err := c.List(ctx, kube.Resource{APIVersion: v1.APIVersion, Plural: k.Name}.Path(namespace), url.Values{}, func(item json.RawMessage) error {
			all = append(all, item)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Values returns a Secret or a ConfigMap of a cluster.
func Values(ctx context.Context, c *Cluster, k *kind.Kind, key store.Key) (v1.Object, error) {
	return (&kube.Store{Cluster: c}).Get(ctx, k, key)
}
