package kube

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/stokefn/stoke/internal/resource/store"
)

// A PodWatch follows the pods that an installation has made.
type PodWatch struct {
	stores    []cache.Store
	informers []cache.Controller
}

// WatchPods returns a watch of some namespaces, or with none of all, and of one
// node if it is named. It must be run. changed must not block. The pods that it
// is given have no spec but their grace period.
func (c *Cluster) WatchPods(namespaces []string, node string, changed func(pod *corev1.Pod, gone bool)) *PodWatch {
	handle := func(obj any, gone bool) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		changed(obj.(*corev1.Pod), gone)
	}
	w := &PodWatch{}
	for _, scope := range store.Scopes(namespaces) {
		pods, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ObjectType: &corev1.Pod{},
			ListerWatcher: cache.NewFilteredListWatchFromClient(c.rest, Pods.Plural, scope, func(options *metav1.ListOptions) {
				if options.LabelSelector = InstallationLabel + "=" + c.Namespace; node != "" {
					options.FieldSelector = "spec.nodeName=" + node
				}
				if !options.Watch {
					options.ResourceVersion = "" // a stale list would revive the dead
				}
			}),
			Transform: func(obj any) (any, error) {
				if pod, ok := obj.(*corev1.Pod); ok {
					pod.ManagedFields, pod.Spec = nil, corev1.PodSpec{TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds}
				}
				return obj, nil
			},
			Handler: cache.ResourceEventHandlerFuncs{
				AddFunc:    func(obj any) { handle(obj, false) },
				UpdateFunc: func(_, obj any) { handle(obj, false) },
				DeleteFunc: func(obj any) { handle(obj, true) },
			},
		})
		w.stores, w.informers = append(w.stores, pods), append(w.informers, informer)
	}
	return w
}

// Run follows the pods until ctx ends.
func (w *PodWatch) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, informer := range w.informers {
		wg.Go(func() { informer.RunWithContext(ctx) })
	}
	wg.Wait()
}

// list returns every pod, once all have been listed.
func (w *PodWatch) list(ctx context.Context) (pods []*corev1.Pod, err error) {
	for i, informer := range w.informers {
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return nil, ctx.Err()
		}
		for _, obj := range w.stores[i].List() {
			pods = append(pods, obj.(*corev1.Pod))
		}
	}
	return pods, nil
}

// get returns a pod as last seen, or nil.
func (w *PodWatch) get(key store.Key) *corev1.Pod {
	for _, pods := range w.stores {
		if obj, found, _ := pods.GetByKey(key.String()); found {
			return obj.(*corev1.Pod)
		}
	}
	return nil
}
