// Package collector follows the output of the function pods on one node, and
// sends it to the control process.
//
// It keeps no state. After a restart it reads each pod's files from the start,
// and the control process skips what it has. While that is away, the files are
// the buffer.
package collector

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// A pod's file is read this often after it had news, and ever less often up to
	// slowestPoll while it has none.
	quickestPoll, slowestPoll = 50 * time.Millisecond, 400 * time.Millisecond
	retryPause                = time.Second
	// patience is how long the output of a pod that is gone waits to be delivered.
	patience = 10 * time.Minute
)

// A Collector sends on what it finds in the kubelet's directory of pods' logs.
type Collector struct {
	Dir    string
	Limits limit.Set
	Send   func(context.Context, Batch) error
	Log    *slog.Logger

	followers sync.WaitGroup
	failing   atomic.Bool
	mu        sync.Mutex
	pods      map[types.UID]*follower
}

// A follower is a pod that is being read.
type follower struct {
	name    string
	version atomic.Pointer[pool.VersionRef] // nil while it is warm
	gone    chan struct{}
}

// Run follows a node's pods until ctx ends.
func (c *Collector) Run(ctx context.Context, cluster *kube.Cluster, namespaces []string, node string) {
	cluster.WatchPods(namespaces, node, func(pod *corev1.Pod, gone bool) { c.observe(ctx, pod, gone) }).Run(ctx)
	c.followers.Wait()
}

func (c *Collector) observe(ctx context.Context, pod *corev1.Pod, gone bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.pods[pod.UID]
	if f == nil {
		f = &follower{name: pod.Name, gone: make(chan struct{})}
		// Whoever can edit the pod chooses the container's name, which must stay a name.
		container := filepath.Base(filepath.Join("/", pod.Annotations[kube.RuntimeAnnotation]))
		t := &tail{dir: filepath.Join(c.Dir, pod.Namespace+"_"+pod.Name+"_"+string(pod.UID), container)}
		if c.pods == nil {
			c.pods = map[types.UID]*follower{}
		}
		c.pods[pod.UID] = f
		defer c.followers.Go(func() { c.follow(ctx, f, t) })
	}
	if name := pod.Annotations[kube.VersionAnnotation]; name != "" {
		f.version.Store(&pool.VersionRef{Key: store.Key{Namespace: pod.Namespace, Name: name}, UID: types.UID(pod.Annotations[kube.VersionUIDAnnotation])})
	}
	if gone {
		close(f.gone)
		delete(c.pods, pod.UID)
	}
}

func (c *Collector) follow(ctx context.Context, f *follower, t *tail) {
	defer t.close()
	lines := newAssembler(c.Limits)
	for wait, gone := quickestPoll, false; !gone; wait = min(2*wait, slowestPoll) {
		select {
		case <-time.After(wait):
		case <-f.gone:
			gone = true
		case <-ctx.Done():
			return
		}
		if t.open(); f.version.Load() == nil {
			continue
		}
		now := time.Now()
		for p, ok := t.next(); ok; p, ok = t.next() {
			wait = quickestPoll / 2
			if lines.add(p); lines.full() && !c.deliver(ctx, f, lines) {
				return
			}
		}
		if lines.reportDropped(now.Add(-time.Second)); gone {
			lines.finish(now)
		}
		if !c.deliver(ctx, f, lines) {
			return
		}
	}
}

// deliver sends what has been assembled until it is taken, and reports whether it was.
func (c *Collector) deliver(ctx context.Context, f *follower, lines *assembler) bool {
	batch := Batch{Version: *f.version.Load(), Instance: f.name, Entries: lines.take()}
	for began := time.Now(); len(batch.Entries) > 0; {
		err := c.Send(ctx, batch)
		if wasFailing := c.failing.Swap(err != nil); err == nil {
			break
		} else if !wasFailing && ctx.Err() == nil {
			c.Log.Warn("cannot deliver function output; trying again", "error", err)
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return false
		}
		select {
		case <-f.gone:
			if time.Since(began) > patience {
				return false
			}
		default:
		}
	}
	return true
}
