// Package kind describes each kind of resource once. The store, the API, the controllers and the command line
// read these descriptions, so that they need no list of kinds of their own.
//
// The descriptions are in kinds.go.
package kind

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Kind is a type of resource, such as Function.
type Kind struct {
	// Name is the kind as an object's kind field spells it. Plural is the kind as URLs spell it.
	Name, Plural string
	APIVersion   string
	Traits

	// CallsFunctions is set for the kinds whose objects have [Callees]: triggers, aliases, workflows and canaries.
	CallsFunctions bool

	goType reflect.Type
	// accessors has the functions that extract references from the kind's objects. None of them is nil.
	accessors accessors[v1.Object]
}

// Traits are the facts about a kind that do not depend on any object.
type Traits struct {
	// Noun is the kind as messages spell it.
	Noun string
	// Command is the group of commands for the kind, as in "stoke fn". A kind that is ServerMade has none.
	Command string
	// SampleName is the name that examples in the help give to an object of the kind.
	SampleName string
	// FilePrefix begins the names of the kind's files in a spec directory. It defaults to Noun.
	FilePrefix string

	// ServerMade is set if the server names and keeps the kind's objects as its own records. Manifests cannot define them.
	ServerMade bool
	// ReadByRouters is set if a router needs the kind to route a request. Routers may read no other kind.
	ReadByRouters bool
	// OwnsEvents is set if the kind's objects own queued events, timer firings or workflow runs.
	// A new leader must see every such object before it delivers any event.
	OwnsEvents bool

	// The next two fields decide what happens when a user deletes an object that another object refers to.
	// A kind that calls functions gets the entries for functions, versions and aliases automatically.
	//
	// BlocksDeletionOf lists kinds that cannot be deleted, unless by force, while an object of this kind refers to them.
	BlocksDeletionOf []*Kind
	// WarnsOnDeletionOf lists kinds whose deletion only draws a warning if an object of this kind refers to them.
	// Fission's users expect to delete these first.
	WarnsOnDeletionOf []*Kind
}

// accessors are the functions that read an object of one kind. A description sets only those that apply.
type accessors[T v1.Object] struct {
	// dependencies lists the objects that must exist for the object to become ready. It need not list the callees.
	dependencies func(T) []Reference
	// target returns the function that a trigger calls. Setting it makes the kind a trigger.
	target func(T) *v1.FunctionReference
	// source describes in a few words where a trigger's events come from.
	source func(T) string
	// callees lists the functions that an object sends calls to, if it is not a trigger.
	callees func(T) []Callee
	// destinations lists the functions that receive the object's results. They need not exist for it to be ready.
	destinations func(T) []Callee
	// archives lists the SHA-256 sums of the stored archives that the object uses.
	archives func(T) []string
	// setNamespace sets the namespace fields inside the object's spec.
	setNamespace func(T, string)
}

// All lists the kinds. A kind comes after the kinds that it is built from, so this is the order in which to create objects.
var All []*Kind

// Triggers lists the kinds whose objects call a function for each request or event.
var Triggers []*Kind

var byGoType = map[reflect.Type]*Kind{}

// newKind returns a kind that has yet to be described. Kinds refer to each other, so they all exist before any is described.
func newKind[T v1.Object](apiVersion string) *Kind {
	goType := reflect.TypeFor[T]().Elem()
	k := &Kind{
		Name:       goType.Name(),
		Plural:     plural(strings.ToLower(goType.Name())),
		APIVersion: apiVersion,
		goType:     goType,
	}
	byGoType[goType] = k
	return k
}

// describe completes the kind of T, and appends it to [All].
func describe[T v1.Object](traits Traits, typed accessors[T]) {
	k := For[T]()
	k.Traits = traits
	if k.FilePrefix == "" {
		k.FilePrefix = k.Noun
	}
	k.accessors = accessors[v1.Object]{
		dependencies: forAnyObject(typed.dependencies),
		target:       forAnyObject(typed.target),
		source:       forAnyObject(typed.source),
		callees:      forAnyObject(typed.callees),
		destinations: forAnyObject(typed.destinations),
		archives:     forAnyObject(typed.archives),
		setNamespace: func(obj v1.Object, namespace string) {
			if typed.setNamespace != nil {
				typed.setNamespace(obj.(T), namespace)
			}
		},
	}
	k.CallsFunctions = typed.target != nil || typed.callees != nil
	if k.CallsFunctions || typed.destinations != nil {
		k.BlocksDeletionOf = append(k.BlocksDeletionOf, FunctionVersion, FunctionAlias)
		k.WarnsOnDeletionOf = append(k.WarnsOnDeletionOf, Function)
	}
	if typed.target != nil {
		Triggers = append(Triggers, k)
	}
	All = append(All, k)
}

// forAnyObject makes an accessor take a v1.Object. In place of a nil accessor it returns one that gives the zero value.
func forAnyObject[T v1.Object, Result any](accessor func(T) Result) func(v1.Object) Result {
	return func(obj v1.Object) Result {
		if accessor == nil {
			var zero Result
			return zero
		}
		return accessor(obj.(T))
	}
}

func plural(word string) string {
	if stem, found := strings.CutSuffix(word, "y"); found {
		return stem + "ies"
	}
	if strings.HasSuffix(word, "s") || strings.HasSuffix(word, "ch") {
		return word + "es"
	}
	return word + "s"
}

// For returns the kind whose objects have type T.
func For[T v1.Object]() *Kind {
	var zero T
	return Of(zero)
}

// Of returns an object's kind.
func Of(obj v1.Object) *Kind {
	goType := reflect.TypeOf(obj).Elem()
	k := byGoType[goType]
	if k == nil {
		panic("kind: " + goType.String() + " is not in kinds.go")
	}
	return k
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

// Where returns the kinds that pass a test, in the order of [All].
func Where(test func(*Kind) bool) []*Kind {
	return slices.DeleteFunc(slices.Clone(All), func(k *Kind) bool { return !test(k) })
}

// Compare orders two objects by the position of their kinds in [All].
func Compare(a, b v1.Object) int { return slices.Index(All, Of(a)) - slices.Index(All, Of(b)) }

// PrecedesFunctions reports whether functions are built from objects of the kind.
func (k *Kind) PrecedesFunctions() bool { return slices.Index(All, k) < slices.Index(All, Function) }

// IsTrigger reports whether the kind is in [Triggers].
func (k *Kind) IsTrigger() bool { return slices.Contains(Triggers, k) }

// IsCore reports whether the kind is Secret or ConfigMap. These are Kubernetes' own kinds, and have no status.
func (k *Kind) IsCore() bool { return k.APIVersion == coreAPIVersion }

// Nouns returns the plural of Noun.
func (k *Kind) Nouns() string { return plural(k.Noun) }

// APIPath returns the URL path below which an API serves the kind.
func (k *Kind) APIPath() string {
	if k.IsCore() {
		return "/api/" + k.APIVersion
	}
	return "/apis/" + k.APIVersion
}

// Resource returns the kind's name in the form that Kubernetes' errors take.
func (k *Kind) Resource() schema.GroupResource {
	return schema.GroupResource{Group: k.groupVersionKind().Group, Resource: k.Plural}
}

// New returns an empty object of the kind.
func (k *Kind) New() v1.Object {
	obj := reflect.New(k.goType).Interface().(v1.Object)
	k.SetTypeMeta(obj)
	return obj
}

// SetTypeMeta sets an object's apiVersion and kind.
func (k *Kind) SetTypeMeta(obj v1.Object) {
	obj.GetObjectKind().SetGroupVersionKind(k.groupVersionKind())
}

func (k *Kind) groupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(k.APIVersion, k.Name)
}
