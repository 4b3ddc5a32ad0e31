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

// NetworkPolicies is the NetworkPolicy resource, which Stoke uses to isolate the pods of functions.
var NetworkPolicies = Resource{"networking.k8s.io/v1", "networkpolicies"}

// An Isolator is the controller that keeps a network policy in each namespace that has functions.
// The policy allows only Stoke's own pods to connect to function pods and builder pods. Without it,
// any pod could call an instance directly, and so bypass the token that the function's route requires.
//
// A nil Isolator creates no policies.
type Isolator struct {
	cluster *Cluster
	view    *store.View
	loop    *reconcile.Loop
	// appliedAt maps a namespace's name to the time when its policy was last applied.
	appliedAt sync.Map
}

// NewIsolator returns an Isolator. The caller must start [Isolator.Run].
func NewIsolator(cluster *Cluster, view *store.View, log *slog.Logger) *Isolator {
	i := &Isolator{cluster: cluster, view: view}
	i.loop = reconcile.NewLoop(log, i.reconcile)
	view.Functions.OnChange(store.OnLatest(func(fn *v1.Function) { i.loop.Add(store.Key{Name: fn.Namespace}) }))
	return i
}

// Run applies the network policies until ctx ends. It restores any policy that someone changes or deletes.
func (i *Isolator) Run(ctx context.Context) { i.loop.Run(ctx, 1) }

// reconcile applies the policy of the namespace in key.Name, if that namespace has any function.
func (i *Isolator) reconcile(ctx context.Context, key store.Key) error {
	namespace := key.Name
	for fn := range i.view.Functions.All() {
		if fn.Namespace == namespace {
			i.loop.AddAfter(resyncInterval, key)
			return i.ensurePolicy(ctx, namespace)
		}
	}
	// The namespace may be deleted and created again, and would then need its policy at once.
	i.appliedAt.Delete(namespace)
	return nil
}

// ensurePolicy applies the network policy in a namespace, unless it was applied there recently.
func (i *Isolator) ensurePolicy(ctx context.Context, namespace string) error {
	if i == nil {
		return nil
	}
	appliedAt, found := i.appliedAt.Load(namespace)
	if found && time.Since(appliedAt.(time.Time)) < resyncInterval/2 {
		return nil
	}

	installation := i.cluster.Namespace
	name := "stoke-instances-" + installation
	installationLabels := map[string]string{InstallationLabel: installation}
	stokePods := jsonObject{
		"namespaceSelector": jsonObject{"matchLabels": jsonObject{"kubernetes.io/metadata.name": installation}},
		"podSelector":       jsonObject{"matchLabels": jsonObject{"app.kubernetes.io/name": "stoke"}},
	}
	policy := jsonObject{
		"apiVersion": NetworkPolicies.APIVersion,
		"kind":       "NetworkPolicy",
		"metadata":   metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: installationLabels},
		"spec": jsonObject{
			"podSelector": jsonObject{"matchLabels": installationLabels},
			"policyTypes": []string{"Ingress"},
			"ingress":     []jsonObject{{"from": []jsonObject{stokePods}}},
		},
	}
	if err := i.cluster.Apply(ctx, NetworkPolicies.Path(namespace, name), policy); err != nil {
		return fmt.Errorf("write the network policy: %w", err)
	}
	i.appliedAt.Store(namespace, time.Now())
	return nil
}
