package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

const (
	restrictedLevel       = string(psa.LevelRestricted)
	defaultServiceAccount = "default"
	// reservedPrefix begins the names of the Secrets, volumes and PersistentVolumeClaims that belong to Stoke itself.
	reservedPrefix = "stoke-"
)

// PodPolicy is the operator's limit on what function pods and builder pods may do. Stoke creates pods with its
// own permissions, so without this limit anyone who can write a podspec could run any pod that Stoke can create.
type PodPolicy struct {
	// Level is the Pod Security level that pods must meet: restricted, baseline or privileged.
	Level string
	// ServiceAccounts lists the service accounts that a pod may use, each as NAME or NAMESPACE/NAME.
	ServiceAccounts []string
}

// Validate returns an error if Level is not a Pod Security level.
func (p PodPolicy) Validate() error {
	_, err := psa.ParseLevel(p.Level)
	return err
}

// check returns an error if a pod needs more privilege than the operator allows.
func (p PodPolicy) check(pod *corev1.Pod, installation string) error {
	if err := p.checkServiceAccount(pod); err != nil {
		return err
	}
	if err := checkReservedNames(pod, installation); err != nil {
		return err
	}
	return p.checkLevel(pod)
}

// checkServiceAccount returns an error if a pod uses a service account that the operator has not listed.
// The default account needs no listing, as long as the pod gets no credentials for it.
func (p PodPolicy) checkServiceAccount(pod *corev1.Pod) error {
	account := serviceAccountOf(&pod.Spec)
	if slices.Contains(p.ServiceAccounts, account) || slices.Contains(p.ServiceAccounts, pod.Namespace+"/"+account) {
		return nil
	}
	if account == defaultServiceAccount && !mountsCredentials(&pod.Spec) {
		return nil
	}
	return fmt.Errorf("the pod may not use service account %s; the operator lists those that it may in the chart's functions.serviceAccounts", account)
}

// checkReservedNames returns an error if a pod in the installation's namespace uses one of Stoke's own Secrets or volume claims.
func checkReservedNames(pod *corev1.Pod, installation string) error {
	if pod.Namespace != installation {
		return nil
	}
	for _, name := range secretAndClaimNames(&pod.Spec) {
		if strings.HasPrefix(name, reservedPrefix) {
			return fmt.Errorf("the pod may not use %s: in namespace %s, names that begin with %s are Stoke's own", name, installation, reservedPrefix)
		}
	}
	return nil
}

// checkLevel returns an error if a pod violates the Pod Security level. Below the privileged
// level it also refuses nodeName and the system priority classes, which Pod Security does not cover.
func (p PodPolicy) checkLevel(pod *corev1.Pod) error {
	overridesScheduling := pod.Spec.NodeName != "" || strings.HasPrefix(pod.Spec.PriorityClassName, "system-")
	if overridesScheduling && p.Level != string(psa.LevelPrivileged) {
		return fmt.Errorf("the pod may not set nodeName or a system priority class at Pod Security level %s (the chart's functions.podSecurity)", p.Level)
	}

	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		return err
	}
	level := psa.LevelVersion{Level: psa.Level(p.Level), Version: psa.LatestVersion()}
	result := policy.AggregateCheckResults(evaluator.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
	if !result.Allowed {
		return fmt.Errorf("the pod would exceed Pod Security level %s (the chart's functions.podSecurity): %s", p.Level, result.ForbiddenDetail())
	}
	return nil
}

func serviceAccountOf(spec *corev1.PodSpec) string {
	return cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, defaultServiceAccount)
}

// mountsCredentials reports whether a pod gets a token or a certificate for its service account.
// The spec's AutomountServiceAccountToken must not be nil.
func mountsCredentials(spec *corev1.PodSpec) bool {
	if *spec.AutomountServiceAccountToken {
		return true
	}
	isCredential := func(source corev1.VolumeProjection) bool {
		return source.ServiceAccountToken != nil || source.PodCertificate != nil
	}
	return slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, isCredential)
	})
}

// secretAndClaimNames returns the names of the Secrets and PersistentVolumeClaims whose content a pod can read.
func secretAndClaimNames(spec *corev1.PodSpec) []string {
	var names []string
	for _, volume := range spec.Volumes {
		names = append(names, volumeSourceNames(volume)...)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, source := range container.EnvFrom {
			if source.SecretRef != nil {
				names = append(names, source.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
				names = append(names, variable.ValueFrom.SecretKeyRef.Name)
			}
		}
	}
	return names
}

// volumeSourceNames returns the names of the Secrets and PersistentVolumeClaims that a volume's content comes from.
func volumeSourceNames(volume corev1.Volume) []string {
	var names []string
	switch {
	case volume.Secret != nil:
		names = append(names, volume.Secret.SecretName)
	case volume.PersistentVolumeClaim != nil:
		names = append(names, volume.PersistentVolumeClaim.ClaimName)
	case volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil:
		// An ephemeral volume can start as a clone of an existing claim.
		claim := &volume.Ephemeral.VolumeClaimTemplate.Spec
		if claim.DataSource != nil {
			names = append(names, claim.DataSource.Name)
		}
		if claim.DataSourceRef != nil {
			names = append(names, claim.DataSourceRef.Name)
		}
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	return names
}
