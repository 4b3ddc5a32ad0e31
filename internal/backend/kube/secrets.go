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

const (
	// helmReleasePrefix begins the names of the Secrets in which Helm stores its releases.
	helmReleasePrefix     = "sh.helm.release."
	secretPrecheckTimeout = 10 * time.Second
)

var errForbiddenSecret = errors.New("the pod may not use a service account's token or a Helm release")

// precheckSecrets returns an error if a pod uses a forbidden Secret. Unlike [Driver.checkSecrets], it
// ignores a failure to read a Secret, because the Secrets are checked again before the pod is created.
func (d *Driver) precheckSecrets(pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(d.running, secretPrecheckTimeout)
	defer cancel()
	if err := d.checkSecrets(ctx, pod); errors.Is(err, errForbiddenSecret) {
		return err
	}
	return nil
}

// checkSecrets returns an error if a pod reads a Secret that holds a service account's token or a Helm release.
// Stoke must check this itself, because the kubelet gives a pod any Secret in the pod's namespace.
func (d *Driver) checkSecrets(ctx context.Context, pod *corev1.Pod) error {
	for _, name := range secretAndClaimNames(&pod.Spec) {
		// The view omits forbidden Secrets, so any Secret that is in the view is allowed.
		if name == "" || d.View.Secrets.Get(store.Key{Namespace: pod.Namespace, Name: name}) != nil {
			continue
		}
		var secret v1.Secret
		if err := ignoreNotFound(d.Cluster.Get(ctx, Secrets.Path(pod.Namespace, name), nil, &secret)); err != nil {
			return err
		}
		// Helm's names are refused even if no such Secret exists yet. The name of Helm's next release
		// is predictable, and the kubelet would fill an optional Secret volume once that release exists.
		if !hasAllowedType(&secret) || strings.HasPrefix(name, helmReleasePrefix) {
			return fmt.Errorf("%w, and Secret %s is one; the operator lists the accounts that pods may use in the chart's functions.serviceAccounts",
				errForbiddenSecret, name)
		}
	}
	return nil
}
