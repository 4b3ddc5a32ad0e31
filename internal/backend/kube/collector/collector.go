// Package collector is the log collector that runs on each Kubernetes node. It tails the
// log files of the node's function pods, and sends their output to the control process.
//
// The collector stores no state. After a restart it reads each pod's files from the beginning,
// and the control process skips the lines that it already has. While the control process is
// unreachable, the output waits in the kubelet's log files.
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

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
)

const (
	// A pod's log file is polled at minPollInterval just after it had new output.
	// While the pod is quiet, the interval doubles up to maxPollInterval.
	minPollInterval = 50 * time.Millisecond
	maxPollInterval = 400 * time.Millisecond

	sendRetryInterval = time.Second
	// deletedPodSendTimeout is how long the collector retries a batch of a deleted pod's output before it drops that output.
	deletedPodSendTimeout = 10 * time.Minute
)

// A Collector reads the output of function pods from the kubelet's log files, and sends it in batches.
type Collector struct {
	// Dir is the kubelet's directory of pod logs, usually /var/log/pods.
	Dir    string
	Limits limit.Set
	Send   func(context.Context, link.LogBatch) error
	Log    *slog.Logger

	followers sync.WaitGroup
	// isFailing is true if the last call to Send failed. It limits the warnings to one for each outage.
	isFailing atomic.Bool
	mu        sync.Mutex
	pods      map[types.UID]*followedPod
}

// A followedPod is a pod whose output the collector is reading.
type followedPod struct {
	name string
	// version is the version that the pod has loaded. It is nil while the pod is a warm runtime.
	version atomic.Pointer[link.VersionRef]
	// deleted is closed when the pod has been deleted.
	deleted chan struct{}
}

func (p *followedPod) isDeleted() bool {
	select {
	case <-p.deleted:
		return true
	default:
		return false
	}
}

// Run collects the output of the installation's pods on a node until ctx ends.
func (c *Collector) Run(ctx context.Context, cluster *kube.Cluster, namespaces []string, node string) {
	watch := cluster.WatchPods(namespaces, node, func(pod *corev1.Pod, isDeleted bool) { c.podChanged(ctx, pod, isDeleted) })
	watch.Run(ctx)
	c.followers.Wait()
}

// podChanged handles a watch event. It records the pod's version and deletion, and starts following a pod that is new.
func (c *Collector) podChanged(ctx context.Context, pod *corev1.Pod, isDeleted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	followed, isKnown := c.pods[pod.UID]
	if !isKnown {
		followed = &followedPod{name: pod.Name, deleted: make(chan struct{})}
		if c.pods == nil {
			c.pods = map[types.UID]*followedPod{}
		}
		c.pods[pod.UID] = followed
	}
	if name := pod.Annotations[kube.VersionAnnotation]; name != "" {
		followed.version.Store(&link.VersionRef{
			Key: store.Key{Namespace: pod.Namespace, Name: name},
			UID: types.UID(pod.Annotations[kube.VersionUIDAnnotation]),
		})
	}
	if isDeleted {
		close(followed.deleted)
		delete(c.pods, pod.UID)
	}
	if !isKnown {
		files := &tailer{dir: c.runtimeLogDir(pod)}
		c.followers.Go(func() { c.follow(ctx, followed, files) })
	}
}

// runtimeLogDir returns the directory that holds the log files of a pod's runtime container.
func (c *Collector) runtimeLogDir(pod *corev1.Pod) string {
	// Anyone who can edit the pod controls this annotation, so it is reduced to one path element to prevent path traversal.
	container := filepath.Base(filepath.Join("/", pod.Annotations[kube.RuntimeAnnotation]))
	return filepath.Join(c.Dir, pod.Namespace+"_"+pod.Name+"_"+string(pod.UID), container)
}

// follow polls a pod's log files and sends the new output, until the pod is deleted or ctx ends.
// It reads nothing until the pod has a version, because output is stored under its version.
func (c *Collector) follow(ctx context.Context, pod *followedPod, files *tailer) {
	defer files.close()
	lines := newAssembler(c.Limits)
	poll := retry.Backoff{First: minPollInterval, Max: maxPollInterval}
	isLastPoll := false
	for !isLastPoll {
		select {
		case <-time.After(poll.Next()):
		case <-pod.deleted:
			isLastPoll = true
		case <-ctx.Done():
			return
		}
		files.open()
		if pod.version.Load() == nil {
			continue
		}

		now := time.Now()
		for record := range files.newRecords() {
			poll.Reset()
			lines.add(record)
			if lines.isFull() && !c.deliver(ctx, pod, lines.take()) {
				return
			}
		}
		lines.reportDropped(now.Add(-time.Second))
		if isLastPoll {
			lines.flush(now)
		}
		if !c.deliver(ctx, pod, lines.take()) {
			return
		}
	}
}

// deliver sends a batch of a pod's log entries, and retries until the batch is accepted. It returns false
// if it stopped retrying, because ctx ended or because the pod is deleted and deletedPodSendTimeout has passed.
func (c *Collector) deliver(ctx context.Context, pod *followedPod, entries []v1.LogEntry) bool {
	if len(entries) == 0 {
		return true
	}
	batch := link.LogBatch{Version: *pod.version.Load(), Instance: pod.name, Entries: entries}
	startedAt := time.Now()
	for {
		err := c.Send(ctx, batch)
		wasFailing := c.isFailing.Swap(err != nil)
		if err == nil {
			return true
		}
		if !wasFailing && ctx.Err() == nil {
			c.Log.Warn("cannot deliver function output; trying again", "error", err)
		}
		if !retry.Sleep(ctx, sendRetryInterval) {
			return false
		}
		if pod.isDeleted() && time.Since(startedAt) > deletedPodSendTimeout {
			return false
		}
	}
}
