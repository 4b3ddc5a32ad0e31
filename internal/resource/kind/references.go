package kind

import (
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Reference names an object in the referrer's namespace.
type Reference struct {
	Kind *Kind
	Name string
}

// References lists the objects that obj depends on.
func References(obj v1.Object) []Reference {
	var refs []Reference
	add := func(k *Kind, names ...string) {
		for _, name := range names {
			if name != "" {
				refs = append(refs, Reference{k, name})
			}
		}
	}
	switch obj := obj.(type) {
	case *v1.Package:
		add(Environment, obj.Spec.Environment.Name)
	case *v1.Function:
		if !IsContainer(&obj.Spec) {
			add(Environment, obj.Spec.Environment.Name)
			add(Package, obj.Spec.Package.PackageRef.Name)
		}
		add(FunctionVersion, obj.Status.Version, obj.Status.LatestVersion)
		if c := obj.Status.Canary; c != nil {
			add(FunctionVersion, c.Version)
		}
		refs = append(refs, ValueSources(&obj.Spec)...)
	case *v1.FunctionVersion:
		add(Function, obj.Spec.FunctionName)
		refs = append(refs, ValueSources(&obj.Spec.Snapshot)...)
	case *v1.MessageQueueTrigger:
		add(Secret, obj.Spec.Secret)
	case *v1.FunctionAlias:
		name := obj.Spec.FunctionName
		add(Function, name)
		add(FunctionVersion, VersionName(name, obj.Spec.Version), VersionName(name, obj.Spec.SecondaryVersion), obj.Status.ResolvedVersion, obj.Status.SecondaryVersion, obj.Status.PreviousVersion)
	case *v1.CanaryConfig:
		add(HTTPTrigger, obj.Spec.Trigger)
	}
	for _, callee := range Callees(obj) {
		add(Function, callee.Function)
		if callee.IsVersion() {
			add(FunctionVersion, callee.Pin)
		} else {
			add(Alias, callee.Pin)
		}
	}
	return refs
}

// Archives lists the sums of the stored archives that obj refers to.
func Archives(obj v1.Object) (sums []string) {
	add := func(text, prefix string) {
		if sum, ok := strings.CutPrefix(text, prefix); ok {
			sums = append(sums, sum)
		}
	}
	switch obj := obj.(type) {
	case *v1.Package:
		add(obj.Status.ContentHash, "sha256:")
		add(obj.Status.SourceHash, "sha256:")
		add(obj.Spec.Deployment.URL, v1.UploadedArchivePrefix)
		add(obj.Spec.Source.URL, v1.UploadedArchivePrefix)
	case *v1.FunctionVersion:
		add(obj.Spec.PackageDigest, "sha256:")
	}
	return sums
}

// Uses reports whether obj refers to the named object of its namespace.
func Uses(obj v1.Object, k *Kind, name string) bool {
	return slices.Contains(References(obj), Reference{k, name})
}

// String is KIND/NAME.
func (r Reference) String() string { return r.Kind.Name + "/" + r.Name }
