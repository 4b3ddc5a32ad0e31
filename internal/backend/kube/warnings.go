package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/apiserver/ignored"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// NewWarningController returns a controller that records a Kubernetes Event for each changed object with fields that have no effect.
// Stoke's own API returns these warnings in its response, but objects that kubectl writes never pass through that API.
func NewWarningController(s *Store, view *store.View, log *slog.Logger) func(context.Context) {
	var loops []*reconcile.Loop
	for _, k := range kind.All {
		if !k.IsCore() && !k.ServerMade {
			loops = append(loops, s.newWarningLoop(k, view, log))
		}
	}
	return func(ctx context.Context) {
		var wg sync.WaitGroup
		for _, loop := range loops {
			wg.Go(func() { loop.Run(ctx, 1) })
		}
		wg.Wait()
	}
}

// IgnoredFields returns the paths of the fields that have no effect on Kubernetes. A path maps to true if obj sets that field.
func IgnoredFields(obj v1.Object) map[string]bool {
	if fn, ok := obj.(*v1.Function); ok {
		return map[string]bool{"spec.allowLocal": len(fn.Spec.AllowLocal) > 0}
	}
	return nil
}

func (s *Store) newWarningLoop(k *kind.Kind, view *store.View, log *slog.Logger) *reconcile.Loop {
	loop := reconcile.NewLoop(log, func(ctx context.Context, key store.Key) error {
		return ignoreNotFound(s.recordWarnings(ctx, k, key))
	})
	view.OnChange(k, func(old, current v1.Object) {
		if current == nil {
			return
		}
		specChanged := old == nil || old.GetGeneration() != current.GetGeneration()
		// If the Ready condition is final already, an earlier process has handled this generation.
		if specChanged && condition.Ready(current).Reason == v1.ReasonProgressing {
			loop.Add(store.KeyOf(current))
		}
	})
	return loop
}

func (s *Store) recordWarnings(ctx context.Context, k *kind.Kind, key store.Key) error {
	stored, err := s.read(ctx, k, key)
	if err != nil {
		return err
	}
	warnings := ignored.Warnings(stored.Object, IgnoredFields(stored.Object))
	for _, path := range stored.unknown {
		warnings = append(warnings, path+" is not a field that Stoke knows, and has no effect")
	}
	if len(warnings) == 0 {
		return nil
	}
	now := metav1.Now()
	event := corev1.Event{
		// The name makes sure that each generation gets one event at most.
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("stoke.%s.%d", stored.GetUID(), stored.GetGeneration())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: v1.APIVersion,
			Kind:       k.Name,
			Namespace:  key.Namespace,
			Name:       key.Name,
			UID:        stored.GetUID(),
		},
		Type:           corev1.EventTypeWarning,
		Reason:         "IgnoredFields",
		Message:        fmt.Sprintf("%.1000s", strings.Join(warnings, "; ")),
		Source:         corev1.EventSource{Component: "stoke"},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	err = s.Cluster.Call(ctx, http.MethodPost, events.Path(key.Namespace), event, nil)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
