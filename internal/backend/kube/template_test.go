package kube

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

// newEnvironment returns a Node.js environment in a namespace. runtimeFields is YAML that is added to its spec.runtime.
func newEnvironment(t *testing.T, namespace, runtimeFields string) *v1.Environment {
	text := fmt.Appendf(nil, "{metadata: {name: e, namespace: %s}, spec: {runtime: {image: node-env, %s}}}", namespace, runtimeFields)
	env := &v1.Environment{}
	stoketest.Must(t, yaml.UnmarshalStrict(text, env))
	env.Default()
	return env
}

func newTemplate(podSecurityLevel string) *Template {
	return &Template{
		Installation:  "stoke",
		FetcherImage:  "fetcher",
		RuntimeImages: map[string]string{"node-env": "built-in"},
		Variables:     func(string) map[string]string { return nil },
		PodPolicy:     PodPolicy{Level: podSecurityLevel, ServiceAccounts: []string{"anywhere", "team/local"}},
	}
}

func TestPrivilegeIsBoundedByTheOperator(t *testing.T) {
	for _, tc := range []struct{ level, namespace, runtimeFields, wantError string }{
		{"restricted", "team", "", ""},
		{"restricted", "team", "container: {securityContext: {runAsUser: 0}}", "runAsUser=0"},
		{"baseline", "team", "container: {securityContext: {runAsUser: 0}}", ""},
		{"baseline", "team", "podspec: {initContainers: [{name: i, image: i, securityContext: {privileged: true}}]}", "privileged"},
		{"privileged", "team", "podspec: {hostPID: true, nodeName: a}", ""},
		{"baseline", "team", "podspec: {nodeName: a}", "nodeName"},
		{"baseline", "team", "podspec: {serviceAccountName: anywhere}", ""},
		{"baseline", "team", "podspec: {serviceAccountName: local}", ""},
		{"privileged", "other", "podspec: {serviceAccount: local}", "service account local"},
		{"privileged", "team", "podspec: {volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]}", "service account default"},
		{"privileged", "stoke", "podspec: {volumes: [{name: v, secret: {secretName: stoke-keys}}]}", "Stoke's own"},
		{"privileged", "stoke", "podspec: {volumes: [{name: v, persistentVolumeClaim: {claimName: stoke-data}}]}", "Stoke's own"},
		{"privileged", "stoke", "container: {envFrom: [{secretRef: {name: stoke-keys}}]}", "Stoke's own"},
		{"baseline", "team", "container: {envFrom: [{secretRef: {name: stoke-keys}}]}", ""},
	} {
		env := newEnvironment(t, tc.namespace, tc.runtimeFields)
		_, err := newTemplate(tc.level).runtimePod("p", env, nil)
		if (err == nil) != (tc.wantError == "") || !strings.Contains(fmt.Sprint(err), tc.wantError) {
			t.Errorf("%s in %s at %s: got %v, want %q", tc.runtimeFields, tc.namespace, tc.level, err, tc.wantError)
		}
	}
}

func TestOnlyWhatChangesAPodChangesItsRevision(t *testing.T) {
	revision := func(podName string, edit func(*v1.Environment)) string {
		env := newEnvironment(t, "team", "")
		edit(env)
		pod, err := newTemplate("baseline").runtimePod(podName, env, nil)
		stoketest.Must(t, err)
		return pod.Annotations[podRevisionAnnotation] + pod.Annotations[environmentRevisionAnnotation]
	}
	original := revision("a", func(*v1.Environment) {})
	if revision("b", func(env *v1.Environment) { env.Spec.Poolsize = new(9) }) != original {
		t.Error("a pod would not be adopted after a change of poolsize")
	}
	if revision("a", func(env *v1.Environment) { env.Spec.ImagePullSecret = "s" }) == original {
		t.Error("a pod would be adopted after a change of its environment's pull secret")
	}
	if revision("a", func(env *v1.Environment) { env.UID = "again" }) == original {
		t.Error("a pod of another environment with the same name would be adopted")
	}
}
