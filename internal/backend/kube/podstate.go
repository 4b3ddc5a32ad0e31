package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stokefn/stoke/internal/compute/pool"
)

// This file reads a pod's status, and does nothing else.

// hopeless are the reasons for which a container waits until its spec changes.
// A pull may succeed later, and then the next pod's will.
var hopeless = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
	"CreateContainerConfigError", "CreateContainerError", "RunContainerError",
}

// endingOf says how a pod's runtime ended or why it cannot begin, or is empty.
func endingOf(pod *corev1.Pod) string {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := c.State.Waiting; w != nil && slices.Contains(hopeless, w.Reason) {
			return fmt.Sprintf("cannot run image %s (%s): %s", c.Image, w.Reason, w.Message)
		}
	}
	for _, name := range []string{pod.Annotations[RuntimeAnnotation], fetcherName} {
		i := slices.IndexFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == name })
		if i < 0 {
			continue
		}
		switch c := pod.Status.ContainerStatuses[i]; {
		case name == fetcherName && pod.DeletionTimestamp != nil: // it has no requests to finish, so it goes first
		case name == fetcherName && c.State.Terminated != nil:
			return "lost its fetcher, which " + exitOf(c.State.Terminated)
		case c.State.Terminated != nil:
			return exitOf(c.State.Terminated)
		case c.RestartCount > 0:
			return "was restarted in place"
		}
	}
	if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		return strings.TrimSpace("ended: " + cmp.Or(pod.Status.Reason, "an init container failed") + " " + pod.Status.Message)
	}
	return ""
}

func exitOf(t *corev1.ContainerStateTerminated) string {
	how := fmt.Sprintf("exited with status %d", t.ExitCode)
	if t.Reason == "OOMKilled" {
		how = pool.OutOfMemory
	}
	if last := strings.TrimSpace(t.Message); last != "" {
		how += "; its last output was:\n" + last
	}
	return how
}

// IsReady reports whether a pod has an address, and all its containers run.
func IsReady(pod *corev1.Pod) bool {
	return pod.Status.PodIP != "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Obstacle says what a pod that is not ready is waiting for, or is empty.
func Obstacle(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return "it cannot be scheduled: " + c.Message
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if last := c.LastTerminationState.Terminated; last != nil && !c.Ready {
			return fmt.Sprintf("container %s %s", c.Name, exitOf(last))
		}
		if w := c.State.Waiting; w != nil {
			return strings.TrimSuffix(fmt.Sprintf("container %s is in %s: %s", c.Name, w.Reason, w.Message), ": ")
		}
	}
	return ""
}
