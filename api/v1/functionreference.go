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

// FunctionReference names the function, in the trigger's namespace, to call.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionReference struct {
	// Type is name or function-weights. The default follows from what is set.
	Type string `json:"type,omitempty"`
	Name string `json:"name,omitempty"`
	// Version pins the trigger to the FunctionVersion of this name, and Alias to a FunctionAlias.
	Version string `json:"version,omitempty"`
	Alias   string `json:"alias,omitempty"`
	// FunctionWeights shares a route's requests in percent. Each key is NAME, NAME:VERSION or NAME:ALIAS.
	FunctionWeights map[string]int `json:"functionweights,omitempty"`
}

func (ref *FunctionReference) setDefaults() {
	if ref.Name == "" && len(ref.FunctionWeights) > 0 {
		fill(&ref.Type, ReferenceByWeights)
	}
	fill(&ref.Type, ReferenceByName)
}

func (p *problems) functionReference(path *field.Path, ref *FunctionReference) {
	p.oneOf(path.Child("type"), ref.Type, ReferenceByName, ReferenceByWeights)
	if ref.Version != "" && (ref.Alias != "" || ref.Type == ReferenceByWeights) {
		p.invalid(path.Child("version"), ref.Version, "cannot be combined with an alias or with weights")
	} else if ref.Alias != "" && ref.Type == ReferenceByWeights {
		p.invalid(path.Child("alias"), ref.Alias, "cannot be combined with weights; write their keys as NAME:ALIAS")
	}
	if ref.Type != ReferenceByWeights {
		p.required(path.Child("name"), ref.Name)
		return
	}
	total := 0
	for _, name := range slices.Sorted(maps.Keys(ref.FunctionWeights)) {
		weight := ref.FunctionWeights[name]
		if p.target(path.Child("functionweights").Key(name), name); weight < 0 || weight > 100 {
			p.invalid(path.Child("functionweights").Key(name), weight, "must be between 0 and 100")
		}
		total += weight
	}
	if total != 100 {
		p.invalid(path.Child("functionweights"), total, "the weights must add up to 100")
	}
}

// oneFunction checks a reference that cannot have weights.
func (p *problems) oneFunction(path *field.Path, ref *FunctionReference) {
	if ref.Type == ReferenceByWeights {
		p.invalid(path.Child("type"), ref.Type, "only a route can share its requests among functions")
		return
	}
	p.functionReference(path, ref)
	if ref.Name != "" && len(shortName(ref.Name, false)) > 0 {
		p.invalid(path.Child("name"), ref.Name, "cannot be a function's name")
	}
}

// target checks a function's name, which may be followed by that of a version or an alias.
func (p *problems) target(path *field.Path, target string) {
	name, pin, pinned := strings.Cut(target, ":")
	if len(shortName(name, false)) > 0 || (pinned && len(dottedName(pin, false)) > 0) {
		p.invalid(path, target, "must be a function's NAME, NAME:VERSION or NAME:ALIAS")
	}
}
