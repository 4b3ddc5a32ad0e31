package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/store"
)

// checkPod says why a pod that was made without error may still not run.
func (d *Driver) checkPod(pod *corev1.Pod, err error) error {
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(d.running, 10*time.Second)
	defer cancel()
	if err := d.checkSecrets(ctx, pod); errors.Is(err, errForbiddenSecret) {
		return err
	}
	return nil // a Secret that could not be read is looked at again before the pod is made
}

var errForbiddenSecret = errors.New("the pod may not use a service account's token or a Helm release")

// checkSecrets refuses a pod that reads a Secret of the cluster's own. The kubelet would give it any Secret of its namespace.
func (d *Driver) checkSecrets(ctx context.Context, pod *corev1.Pod) error {
	for _, name := range storageOf(&pod.Spec) {
		if name == "" || d.View.Secrets.Get(store.Key{Namespace: pod.Namespace, Name: name}) != nil { // the view has none of those
			continue
		}
		var secret v1.Secret
		if err := ignoreNotFound(d.Cluster.Get(ctx, Secrets.Path(pod.Namespace, name), nil, &secret)); err != nil {
			return err
		}
		if !isUsable(&secret) {
			return fmt.Errorf("%w, and Secret %s is one; the operator lists the accounts that pods may use in the chart's functions.serviceAccounts", errForbiddenSecret, name)
		}
	}
	return nil
}
