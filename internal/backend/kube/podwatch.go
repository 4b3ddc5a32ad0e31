package kube

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/stokefn/stoke/internal/resource/store"
)

// A PodWatch watches and caches the pods that an installation has created. It has one informer for each namespace.
type PodWatch struct {
	caches    []cache.Store
	informers []cache.Controller
}

// WatchPods returns a watch of the installation's pods. The caller must start [PodWatch.Run].
// An empty list of namespaces means all namespaces, and an empty node name means all nodes.
//
// The watch calls onChange for each pod that is added, updated or deleted, and onChange must not block.
// To save memory, the spec of each pod is emptied except for its termination grace period.
func (c *Cluster) WatchPods(namespaces []string, node string, onChange func(pod *corev1.Pod, isDeleted bool)) *PodWatch {
	handle := func(obj any, isDeleted bool) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		onChange(obj.(*corev1.Pod), isDeleted)
	}
	setOptions := func(options *metav1.ListOptions) {
		options.LabelSelector = InstallationLabel + "=" + c.Namespace
		if node != "" {
			options.FieldSelector = "spec.nodeName=" + node
		}
		if !options.Watch {
			// This requests an up-to-date list. A list from the API server's cache could include pods that are already deleted.
			options.ResourceVersion = ""
		}
	}

	w := &PodWatch{}
	for _, scope := range store.Scopes(namespaces) {
		pods, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ObjectType:    &corev1.Pod{},
			ListerWatcher: cache.NewFilteredListWatchFromClient(c.rest, Pods.Plural, scope, setOptions),
			Transform:     dropUnusedPodFields,
			Handler: cache.ResourceEventHandlerFuncs{
				AddFunc:    func(obj any) { handle(obj, false) },
				UpdateFunc: func(_, obj any) { handle(obj, false) },
				DeleteFunc: func(obj any) { handle(obj, true) },
			},
		})
		w.caches = append(w.caches, pods)
		w.informers = append(w.informers, informer)
	}
	return w
}

func dropUnusedPodFields(obj any) (any, error) {
	if pod, ok := obj.(*corev1.Pod); ok {
		pod.ManagedFields = nil
		pod.Spec = corev1.PodSpec{TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds}
	}
	return obj, nil
}

// Run watches the pods until ctx ends.
func (w *PodWatch) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, informer := range w.informers {
		wg.Go(func() { informer.RunWithContext(ctx) })
	}
	wg.Wait()
}

// list waits until every informer has synced, and returns all the cached pods.
func (w *PodWatch) list(ctx context.Context) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	for i, informer := range w.informers {
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return nil, ctx.Err()
		}
		for _, obj := range w.caches[i].List() {
			pods = append(pods, obj.(*corev1.Pod))
		}
	}
	return pods, nil
}

// get returns the cached pod with a key, or nil.
func (w *PodWatch) get(key store.Key) *corev1.Pod {
	for _, pods := range w.caches {
		if obj, found, _ := pods.GetByKey(key.String()); found {
			return obj.(*corev1.Pod)
		}
	}
	return nil
}

func keyOfPod(pod *corev1.Pod) store.Key {
	return store.Key{Namespace: pod.Namespace, Name: pod.Name}
}
