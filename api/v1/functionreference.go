package v1

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Function reference types.
const (
	ReferenceByName    = "name"
	ReferenceByWeights = "function-weights"
)

// FunctionReference names the function to call. The function must be in the same namespace.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionReference struct {
	// Type is name to call one function, or function-weights to split a route's requests between functions. The
	// default is function-weights if only functionweights is set, and name otherwise.
	Type string `json:"type,omitempty"`
	// Name is the name of the function to call.
	Name string `json:"name,omitempty"`
	// Version, if set, is the name of the FunctionVersion to call instead of the version that is serving.
	Version string `json:"version,omitempty"`
	// Alias, if set, is the name of the FunctionAlias that selects the version to call. It cannot be combined with
	// version.
	Alias string `json:"alias,omitempty"`
	// FunctionWeights splits a route's requests between functions. Each key is a function's NAME, NAME:VERSION or
	// NAME:ALIAS. Each value is a percentage, and the values must add up to 100. Only a route can use this field.
	FunctionWeights map[string]int `json:"functionweights,omitempty"`
}

func (ref *FunctionReference) setDefaults() {
	if ref.Name == "" && len(ref.FunctionWeights) > 0 {
		setDefault(&ref.Type, ReferenceByWeights)
	}
	setDefault(&ref.Type, ReferenceByName)
}

func (p *problems) checkFunctionReference(path *field.Path, ref *FunctionReference) {
	p.checkOneOf(path.Child("type"), ref.Type, ReferenceByName, ReferenceByWeights)
	if ref.Version != "" && (ref.Alias != "" || ref.Type == ReferenceByWeights) {
		p.addInvalid(path.Child("version"), ref.Version, "cannot be combined with an alias or with weights")
	} else if ref.Alias != "" && ref.Type == ReferenceByWeights {
		p.addInvalid(path.Child("alias"), ref.Alias, "cannot be combined with weights; write their keys as NAME:ALIAS")
	}
	if ref.Type != ReferenceByWeights {
		p.checkRequired(path.Child("name"), ref.Name)
		return
	}
	total := 0
	for _, name := range slices.Sorted(maps.Keys(ref.FunctionWeights)) {
		weight := ref.FunctionWeights[name]
		weightPath := path.Child("functionweights").Key(name)
		p.checkTarget(weightPath, name)
		p.checkRange(weightPath, weight, 0, 100)
		total += weight
	}
	if total != 100 {
		p.addInvalid(path.Child("functionweights"), total, "the weights must add up to 100")
	}
}

// checkSingleFunction checks a reference that must name exactly one function, and so cannot have weights.
func (p *problems) checkSingleFunction(path *field.Path, ref *FunctionReference) {
	if ref.Type == ReferenceByWeights {
		p.addInvalid(path.Child("type"), ref.Type, "only a route can share its requests among functions")
		return
	}
	p.checkFunctionReference(path, ref)
	if ref.Name != "" && len(validateDNSLabel(ref.Name, false)) > 0 {
		p.addInvalid(path.Child("name"), ref.Name, "cannot be a function's name")
	}
}

// checkTarget checks that target has the form NAME, NAME:VERSION or NAME:ALIAS.
func (p *problems) checkTarget(path *field.Path, target string) {
	name, pin, pinned := strings.Cut(target, ":")
	if len(validateDNSLabel(name, false)) > 0 || (pinned && len(validateDNSSubdomain(pin, false)) > 0) {
		p.addInvalid(path, target, "must be a function's NAME, NAME:VERSION or NAME:ALIAS")
	}
}
