package kube

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// NetworkPolicies is the resource by which functions' pods are isolated.
var NetworkPolicies = Resource{"networking.k8s.io/v1", "networkpolicies"}

// An Isolator keeps a network policy in each namespace that has functions. The policy lets only Stoke
// reach functions' and builders' pods, so that no other pod can call an instance past its route's token.
// A nil Isolator keeps none.
type Isolator struct {
	cluster *Cluster
	view    *store.View
	loop    *reconcile.Loop
	// applied maps a namespace to when its policy was last written.
	applied sync.Map
}

// NewIsolator returns a controller, which must be run.
func NewIsolator(cluster *Cluster, view *store.View, log *slog.Logger) *Isolator {
	i := &Isolator{cluster: cluster, view: view}
	i.loop = reconcile.NewLoop(log, i.reconcile)
	view.Functions.OnChange(store.Either(func(fn *v1.Function) { i.loop.Add(store.Key{Name: fn.Namespace}) }))
	return i
}

// Run puts back the policies that someone changes or deletes, until ctx ends.
func (i *Isolator) Run(ctx context.Context) { i.loop.Run(ctx, 1) }

func (i *Isolator) reconcile(ctx context.Context, namespace store.Key) error {
	for fn := range i.view.Functions.All() {
		if fn.Namespace == namespace.Name {
			i.loop.AddAfter(resync, namespace)
			return i.cover(ctx, namespace.Name)
		}
	}
	i.applied.Delete(namespace.Name) // the namespace may be deleted, and made again
	return nil
}

// cover returns once a namespace has its policy.
func (i *Isolator) cover(ctx context.Context, namespace string) error {
	if i == nil {
		return nil
	}
	if at, known := i.applied.Load(namespace); known && time.Since(at.(time.Time)) < resync/2 {
		return nil
	}
	installation := i.cluster.Namespace
	name, made := "stoke-instances-"+installation, map[string]string{InstallationLabel: installation}
	stoke := object{
		"namespaceSelector": object{"matchLabels": object{"kubernetes.io/metadata.name": installation}},
		"podSelector":       object{"matchLabels": object{"app.kubernetes.io/name": "stoke"}},
	}
	err := i.cluster.Apply(ctx, NetworkPolicies.Path(namespace, name), object{
		"apiVersion": NetworkPolicies.APIVersion, "kind": "NetworkPolicy",
		"metadata": metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: made},
		"spec":     object{"podSelector": object{"matchLabels": made}, "policyTypes": []string{"Ingress"}, "ingress": []object{{"from": []object{stoke}}}},
	})
	if err != nil {
		return fmt.Errorf("write the network policy: %w", err)
	}
	i.applied.Store(namespace, time.Now())
	return nil
}
