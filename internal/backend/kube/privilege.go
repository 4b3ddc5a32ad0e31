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
	restricted     = string(psa.LevelRestricted)
	defaultAccount = "default"
	// ownPrefix begins the names of the installation's Secrets and claims.
	ownPrefix = "stoke-"
)

// Privilege is the most that the operator lets a function's pod have. Stoke makes
// pods with its own rights, so whoever can write a podspec would otherwise have those.
type Privilege struct {
	// Level is a Pod Security level.
	Level string
	// ServiceAccounts are those that a pod may name, each as NAME or NAMESPACE/NAME.
	ServiceAccounts []string
}

// Validate says what is wrong with the settings.
func (p Privilege) Validate() error {
	_, err := psa.ParseLevel(p.Level)
	return err
}

func accountOf(spec *corev1.PodSpec) string {
	return cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, defaultAccount)
}

func (p Privilege) check(pod *corev1.Pod, installation string) error {
	spec, account := &pod.Spec, accountOf(&pod.Spec)
	if !slices.Contains(p.ServiceAccounts, account) && !slices.Contains(p.ServiceAccounts, pod.Namespace+"/"+account) && (account != defaultAccount || wantsToken(spec)) {
		return fmt.Errorf("the pod may not use service account %s; the operator lists those that it may in the chart's functions.serviceAccounts", account)
	}
	if pod.Namespace == installation {
		for _, name := range storageOf(spec) {
			if strings.HasPrefix(name, ownPrefix) {
				return fmt.Errorf("the pod may not use %s: in namespace %s, names that begin with %s are Stoke's own", name, installation, ownPrefix)
			}
		}
	}
	if p.Level != string(psa.LevelPrivileged) && (spec.NodeName != "" || strings.HasPrefix(spec.PriorityClassName, "system-")) {
		return fmt.Errorf("the pod may not set nodeName or a system priority class at Pod Security level %s (the chart's functions.podSecurity)", p.Level)
	}

	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		return err
	}
	level := psa.LevelVersion{Level: psa.Level(p.Level), Version: psa.LatestVersion()}
	if result := policy.AggregateCheckResults(evaluator.EvaluatePod(level, &pod.ObjectMeta, spec)); !result.Allowed {
		return fmt.Errorf("the pod would exceed Pod Security level %s (the chart's functions.podSecurity): %s", p.Level, result.ForbiddenDetail())
	}
	return nil
}

func wantsToken(spec *corev1.PodSpec) bool {
	return *spec.AutomountServiceAccountToken || slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool {
			return s.ServiceAccountToken != nil || s.PodCertificate != nil
		})
	})
}

// storageOf names the Secrets and claims that a pod can read.
func storageOf(spec *corev1.PodSpec) (names []string) {
	for _, v := range spec.Volumes {
		switch {
		case v.Secret != nil:
			names = append(names, v.Secret.SecretName)
		case v.PersistentVolumeClaim != nil:
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil: // which can be a clone
			claim := &v.Ephemeral.VolumeClaimTemplate.Spec
			names = append(names, cmp.Or(claim.DataSource, &corev1.TypedLocalObjectReference{}).Name, cmp.Or(claim.DataSourceRef, &corev1.TypedObjectReference{}).Name)
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				names = append(names, cmp.Or(source.Secret, &corev1.SecretProjection{}).Name)
			}
		}
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, from := range c.EnvFrom {
			names = append(names, cmp.Or(from.SecretRef, &corev1.SecretEnvSource{}).Name)
		}
		for _, v := range c.Env {
			if v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil {
				names = append(names, v.ValueFrom.SecretKeyRef.Name)
			}
		}
	}
	return names
}
