package rollout_test

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file builds the releases that the tests submit.

// A function is one function of a test's project. Its route is at /NAME.
type function struct {
	name, code string
	// db, if set, is the value of the variable DB in the function's Secret.
	db        string
	isPrivate bool
	hasCanary bool
}

// project returns a release of the project shop, like the release that stoke deploy submits.
func project(functions ...function) v1.ReleaseSpec {
	spec := v1.ReleaseSpec{Subject: "shop", Prune: true}
	for _, fn := range functions {
		spec.Changes = append(spec.Changes, fn.changes()...)
	}
	return spec
}

func rollback(to string) v1.ReleaseSpec {
	return v1.ReleaseSpec{Subject: "shop", Rollback: &v1.Rollback{To: to}}
}

func (f function) changes() []v1.Change {
	owned := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: map[string]string{kind.DeployedLabel: f.name}}
	}
	pkg := &v1.Package{ObjectMeta: owned(f.name + "-" + f.code)}
	pkg.Spec.Environment.Name = "node"
	pkg.Spec.Deployment = v1.Archive{Literal: []byte(f.code), Filename: "index.js"}

	fn := &v1.Function{ObjectMeta: metav1.ObjectMeta{Name: f.name}}
	fn.Spec.Environment.Name = "node"
	fn.Spec.Package.PackageRef.Name = pkg.Name
	if f.hasCanary {
		fn.Spec.Versioning = &v1.Versioning{Canary: &v1.VersionCanary{}}
	}

	route := &v1.HTTPTrigger{ObjectMeta: owned(f.name)}
	route.Spec.Prefix = "/" + f.name
	route.Spec.RequireToken = f.isPrivate
	route.Spec.FunctionReference.Name = f.name

	changes := []v1.Change{change(v1.ActionDeclare, pkg, "spec"), change(v1.ActionDeclare, route, "spec.prefix", "spec.requireToken")}
	if f.db != "" {
		secret := &v1.Secret{ObjectMeta: owned(f.name + "-env"), Data: map[string][]byte{"DB": []byte(f.db)}}
		source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name}}
		fn.Spec.EnvFrom = []corev1.EnvFromSource{{SecretRef: source}}
		changes = append(changes, change(v1.ActionDeclare, secret, "data"))
	}
	return append(changes, change(v1.ActionDeclare, fn, "spec.package.packageref", "spec.envFrom", "spec.versioning.canary"))
}

func change(action string, obj v1.Object, fields ...string) v1.Change {
	kind.Of(obj).SetTypeMeta(obj)
	encoded, _ := json.Marshal(obj)
	return v1.Change{Action: action, Object: runtime.RawExtension{Raw: encoded}, Fields: fields}
}
