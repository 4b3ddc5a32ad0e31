// Package kind lists the kinds of resource, so that the store, the API and
// the client can be written once for all of them.
package kind

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Kind is a type of resource.
type Kind struct {
	// Name is the kind as objects spell it, and Plural as URLs do.
	Name, Plural string
	// Noun is the kind as messages spell it.
	Noun       string
	APIVersion string

	goType reflect.Type
}

// The kinds.
var (
	Environment     = define[v1.Environment]("environment")
	Package         = define[v1.Package]("package")
	Function        = define[v1.Function]("function")
	FunctionVersion = define[v1.FunctionVersion]("version")
	Alias           = define[v1.FunctionAlias]("alias")
	Canary          = define[v1.CanaryConfig]("canary")
	HTTPTrigger     = define[v1.HTTPTrigger]("route")
	TimeTrigger     = define[v1.TimeTrigger]("timer")
	QueueTrigger    = define[v1.MessageQueueTrigger]("mqtrigger")
	WatchTrigger    = define[v1.KubernetesWatchTrigger]("watch")
	Secret          = core(define[v1.Secret]("secret"))
	ConfigMap       = core(define[v1.ConfigMap]("configmap"))
)

// All lists the kinds, each after those that it refers to.
var All = slices.Concat([]*Kind{Secret, ConfigMap, Environment, Package, Function, FunctionVersion, Alias}, Triggers, []*Kind{Canary})

// Triggers are the kinds that call functions.
var Triggers = []*Kind{HTTPTrigger, TimeTrigger, QueueTrigger, WatchTrigger}

// Compare orders objects as [All] does their kinds.
func Compare(a, b v1.Object) int { return slices.Index(All, Of(a)) - slices.Index(All, Of(b)) }

// PrecedesFunctions reports whether k is one of the kinds that functions are made from.
func (k *Kind) PrecedesFunctions() bool { return slices.Index(All, k) < slices.Index(All, Function) }

func define[T any](noun string) *Kind {
	t := reflect.TypeFor[T]()
	return &Kind{Name: t.Name(), Plural: plural(strings.ToLower(t.Name())), Noun: noun, APIVersion: v1.APIVersion, goType: t}
}

func plural(word string) string {
	if stem, found := strings.CutSuffix(word, "y"); found {
		return stem + "ies"
	} else if strings.HasSuffix(word, "s") || strings.HasSuffix(word, "ch") {
		return word + "es"
	}
	return word + "s"
}

// Nouns is the plural of Noun.
func (k *Kind) Nouns() string { return plural(k.Noun) }

func core(k *Kind) *Kind {
	k.APIVersion = "v1"
	return k
}

// IsCore reports whether the kind is one of Kubernetes' own, which hold values and have no status.
func (k *Kind) IsCore() bool { return k.APIVersion != v1.APIVersion }

// Root is the path below which an API serves the kind.
func (k *Kind) Root() string {
	if k.IsCore() {
		return "/api/" + k.APIVersion
	}
	return "/apis/" + k.APIVersion
}

// For returns the kind whose objects have type T.
func For[T v1.Object]() *Kind {
	var zero T
	return Of(zero)
}

// Of returns an object's kind.
func Of(obj v1.Object) *Kind {
	t := reflect.TypeOf(obj).Elem()
	for _, k := range All {
		if k.goType == t {
			return k
		}
	}
	panic("kind: " + t.String() + " is not listed")
}

// Named returns the kind with this name or plural, in any letter case, or nil.
func Named(name string) *Kind {
	for _, k := range All {
		if strings.EqualFold(name, k.Name) || strings.EqualFold(name, k.Plural) {
			return k
		}
	}
	return nil
}

// New returns an empty object of the kind.
func (k *Kind) New() v1.Object {
	obj := reflect.New(k.goType).Interface().(v1.Object)
	k.Stamp(obj)
	return obj
}

// Stamp sets an object's apiVersion and kind.
func (k *Kind) Stamp(obj v1.Object) {
	obj.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(k.APIVersion, k.Name))
}

// Resource names the kind in errors.
func (k *Kind) Resource() schema.GroupResource {
	return schema.GroupResource{Group: schema.FromAPIVersionAndKind(k.APIVersion, k.Name).Group, Resource: k.Plural}
}

// CopySpec gives an object what is written in another of its kind: its spec, or its values.
func CopySpec(to, from v1.Object) {
	for field, value := range reflect.ValueOf(from.DeepCopyObject()).Elem().Fields() {
		if !field.Anonymous && field.Name != "Status" {
			reflect.ValueOf(to).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
}

// LiveFinalizers returns obj's finalizers but for Fission's, which nothing would ever remove.
func LiveFinalizers(obj v1.Object) []string {
	return slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(name string) bool { return strings.HasPrefix(name, v1.Group+"/") })
}
