package kube

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func environment(t *testing.T, namespace, runtime string) *v1.Environment {
	env := &v1.Environment{}
	stoketest.Must(t, yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: e, namespace: %s}, spec: {runtime: {image: node-env, %s}}}", namespace, runtime), env))
	env.Default()
	return env
}

func template(level string) *Template {
	return &Template{
		Installation: "stoke", FetcherImage: "fetcher", RuntimeImages: map[string]string{"node-env": "built-in"},
		Variables: func(string) map[string]string { return nil },
		Privilege: Privilege{Level: level, ServiceAccounts: []string{"anywhere", "team/local"}},
	}
}

func TestPrivilegeIsBoundedByTheOperator(t *testing.T) {
	for _, c := range []struct{ level, namespace, runtime, refusal string }{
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
		_, err := template(c.level).pod("p", environment(t, c.namespace, c.runtime), nil)
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s in %s at %s: got %v, want %q", c.runtime, c.namespace, c.level, err, c.refusal)
		}
	}
}

func TestOnlyWhatChangesAPodChangesItsRevision(t *testing.T) {
	revision := func(name string, edit func(*v1.Environment)) string {
		env := environment(t, "team", "")
		edit(env)
		pod, err := template("baseline").pod(name, env, nil)
		stoketest.Must(t, err)
		return pod.Annotations[revisionAnnotation] + pod.Annotations[environmentAnnotation]
	}
	first := revision("a", func(*v1.Environment) {})
	if revision("b", func(e *v1.Environment) { e.Spec.Poolsize = new(9) }) != first {
		t.Error("a pod would not be adopted after a change of poolsize")
	}
	if revision("a", func(e *v1.Environment) { e.Spec.ImagePullSecret = "s" }) == first || revision("a", func(e *v1.Environment) { e.UID = "again" }) == first {
		t.Error("a pod of another environment would be adopted")
	}
}
