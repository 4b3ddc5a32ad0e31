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
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Warner returns a controller that names, in an Event, the fields of a changed
// object that have no effect. What kubectl writes never passes Stoke's API,
// which would have said so in its answer.
func Warner(s *Store, view *store.View, log *slog.Logger) func(context.Context) {
	loops := []*reconcile.Loop{
		warnOf(s, view.Environments, log), warnOf(s, view.Packages, log), warnOf(s, view.Functions, log), warnOf(s, view.Routes, log),
		warnOf(s, view.Timers, log), warnOf(s, view.Consumers, log), warnOf(s, view.Watches, log),
	}
	return func(ctx context.Context) {
		var wg sync.WaitGroup
		for _, loop := range loops {
			wg.Go(func() { loop.Run(ctx, 1) })
		}
		wg.Wait()
	}
}

// Ignored maps the fields that mean nothing on Kubernetes to whether obj sets them.
func Ignored(obj v1.Object) map[string]bool {
	if fn, ok := obj.(*v1.Function); ok {
		return map[string]bool{"spec.allowLocal": len(fn.Spec.AllowLocal) > 0}
	}
	return nil
}

func warnOf[T interface {
	comparable
	v1.Object
}](s *Store, mirror *store.Mirror[T], log *slog.Logger) *reconcile.Loop {
	loop := reconcile.NewLoop(log, func(ctx context.Context, key store.Key) error {
		return ignoreNotFound(s.warn(ctx, kind.For[T](), key))
	})
	var none T
	mirror.OnChange(func(old, obj T) {
		// One that has a verdict already was seen before this process started.
		if obj != none && (old == none || old.GetGeneration() != obj.GetGeneration()) && condition.Ready(obj).Reason == v1.ReasonProgressing {
			loop.Add(store.KeyOf(obj))
		}
	})
	return loop
}

func (s *Store) warn(ctx context.Context, k *kind.Kind, key store.Key) error {
	stored, err := s.read(ctx, k, key)
	if err != nil {
		return err
	}
	warnings := spec.Ineffective(stored.Object, Ignored(stored.Object))
	for _, path := range stored.unknown {
		warnings = append(warnings, path+" is not a field that Stoke knows, and has no effect")
	}
	if len(warnings) == 0 {
		return nil
	}
	now := metav1.Now()
	err = s.Cluster.Call(ctx, http.MethodPost, events.Path(key.Namespace), corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("stoke.%s.%d", stored.GetUID(), stored.GetGeneration())},
		InvolvedObject: corev1.ObjectReference{APIVersion: v1.APIVersion, Kind: k.Name, Namespace: key.Namespace, Name: key.Name, UID: stored.GetUID()},
		Type:           corev1.EventTypeWarning, Reason: "IgnoredFields", Message: fmt.Sprintf("%.1000s", strings.Join(warnings, "; ")),
		Source: corev1.EventSource{Component: "stoke"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, nil)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
