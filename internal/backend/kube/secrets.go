package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

// helmReleasePrefix begins the names of Helm's Secrets.
const helmReleasePrefix = "sh.helm.release."

// checkPod takes the results of a template, and returns the template's error or the reason that the pod is forbidden.
func (d *Driver) checkPod(pod *corev1.Pod, templateErr error) error {
	if templateErr != nil {
		return templateErr
	}
	ctx, cancel := context.WithTimeout(d.running, 10*time.Second)
	defer cancel()
	if err := d.checkSecrets(ctx, pod); errors.Is(err, errForbiddenSecret) {
		return err
	}
	return nil // a Secret that could not be read is looked at again before the pod is made
}

var errForbiddenSecret = errors.New("the pod may not use a service account's token or a Helm release")

// checkSecrets refuses a pod that reads a service account's token or a Helm release. The kubelet would give it any Secret of its namespace.
func (d *Driver) checkSecrets(ctx context.Context, pod *corev1.Pod) error {
	for _, name := range storageOf(&pod.Spec) {
		// The view leaves out forbidden Secrets, so a Secret that it has is allowed.
		if name == "" || d.View.Secrets.Get(store.Key{Namespace: pod.Namespace, Name: name}) != nil {
			continue
		}
		var secret v1.Secret
		if err := ignoreNotFound(d.Cluster.Get(ctx, Secrets.Path(pod.Namespace, name), nil, &secret)); err != nil {
			return err
		}
		// The name of Helm's next release is known in advance, and the kubelet fills in an optional Secret later.
		if !isUsable(&secret) || strings.HasPrefix(name, helmReleasePrefix) {
			return fmt.Errorf("%w, and Secret %s is one; the operator lists the accounts that pods may use in the chart's functions.serviceAccounts", errForbiddenSecret, name)
		}
	}
	return nil
}
