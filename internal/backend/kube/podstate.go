package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stokefn/stoke/internal/compute/pool"
)

// This file has pure functions that interpret a pod's status.

// fatalWaitReasons are the reasons for a container's Waiting state that Stoke treats as a failure of the pod.
// Most of them last until the spec changes. An image pull can succeed later, but then a replacement pod will start.
var fatalWaitReasons = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
	"CreateContainerConfigError", "CreateContainerError", "RunContainerError",
}

// exitReasonOf returns a message that explains how a pod's runtime ended, or why it can never start.
// It returns "" if the runtime is running or may still start.
func exitReasonOf(pod *corev1.Pod) string {
	for _, container := range allContainerStatuses(pod) {
		waiting := container.State.Waiting
		if waiting != nil && slices.Contains(fatalWaitReasons, waiting.Reason) {
			return fmt.Sprintf("cannot run image %s (%s): %s", container.Image, waiting.Reason, waiting.Message)
		}
	}
	for _, name := range []string{pod.Annotations[RuntimeAnnotation], fetcherContainer} {
		if reason := containerExitReason(pod, name); reason != "" {
			return reason
		}
	}
	if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		reason := cmp.Or(pod.Status.Reason, "an init container failed")
		return strings.TrimSpace("ended: " + reason + " " + pod.Status.Message)
	}
	return ""
}

// containerExitReason returns the pod's exit reason if the named container has exited or restarted, and otherwise "".
func containerExitReason(pod *corev1.Pod, name string) string {
	i := slices.IndexFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == name })
	if i < 0 {
		return ""
	}
	container := pod.Status.ContainerStatuses[i]
	isFetcher := name == fetcherContainer
	switch {
	case isFetcher && pod.DeletionTimestamp != nil:
		// In a terminating pod the fetcher exits first, while the runtime may still be finishing requests.
		return ""
	case isFetcher && container.State.Terminated != nil:
		return "lost its fetcher, which " + describeExit(container.State.Terminated)
	case container.State.Terminated != nil:
		return describeExit(container.State.Terminated)
	case container.RestartCount > 0:
		return "was restarted in place"
	}
	return ""
}

func describeExit(terminated *corev1.ContainerStateTerminated) string {
	description := fmt.Sprintf("exited with status %d", terminated.ExitCode)
	if terminated.Reason == "OOMKilled" {
		description = pool.ExitOutOfMemory
	}
	if output := strings.TrimSpace(terminated.Message); output != "" {
		description += "; its last output was:\n" + output
	}
	return description
}

// IsReady reports whether a pod has an IP address and its Ready condition is true.
func IsReady(pod *corev1.Pod) bool {
	return pod.Status.PodIP != "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// PendingReason returns a message that explains why a pod is not ready, or "" if the pod's status gives no reason.
func PendingReason(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "it cannot be scheduled: " + condition.Message
		}
	}
	for _, container := range allContainerStatuses(pod) {
		if lastExit := container.LastTerminationState.Terminated; lastExit != nil && !container.Ready {
			return fmt.Sprintf("container %s %s", container.Name, describeExit(lastExit))
		}
		if waiting := container.State.Waiting; waiting != nil {
			reason := fmt.Sprintf("container %s is in %s: %s", container.Name, waiting.Reason, waiting.Message)
			return strings.TrimSuffix(reason, ": ")
		}
	}
	return ""
}

func allContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}
