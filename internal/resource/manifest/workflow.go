package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// ReadWorkflow reads a file that has one Workflow, or only the spec of one. file is what errors call the file.
// A field that a Workflow does not have is an error. The name and the namespace in key, if they are set, replace those in the file.
// defaults has the name and the namespace to use if neither key nor the file has them.
func ReadWorkflow(file string, data []byte, key, defaults store.Key) (*v1.Workflow, error) {
	roots, err := Parse(file, data)
	if err != nil {
		return nil, err
	}
	roots = slices.DeleteFunc(roots, func(root *yaml.Node) bool { return root.Tag == "!!null" })
	if len(roots) != 1 || roots[0].Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s must have one Workflow, or its spec; for several resources, use 'stoke apply'", file)
	}
	d := Document{file, roots[0]}
	if !d.hasAny("kind", "spec") {
		specKey := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: "spec", Line: d.root.Line}
		d.root = &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Line: d.root.Line, Content: []*yaml.Node{specKey, d.root}}
	}
	if kindName := d.text("kind"); kindName != "" && kind.Named(kindName) != kind.Workflow {
		return nil, fmt.Errorf("%s: the kind is %s, not Workflow", d.Position("kind"), kindName)
	}

	workflow := &v1.Workflow{}
	unknownFields, err := d.Decode(workflow)
	if err != nil {
		return nil, err
	}
	if len(unknownFields) > 0 {
		return nil, errors.New(strings.ReplaceAll(strings.Join(unknownFields, "\n"), ignoredSuffix, ""))
	}
	workflow = kind.UserFields(workflow).(*v1.Workflow)
	workflow.Name = cmp.Or(key.Name, workflow.Name, defaults.Name)
	workflow.Namespace = cmp.Or(key.Namespace, workflow.Namespace, defaults.Namespace)
	if workflow.Name == "" {
		return nil, fmt.Errorf("%s has no metadata.name; give the workflow's name with --name", file)
	}
	workflow.Default()
	return workflow, new(Set).validate(d, workflow)
}
