package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Document is one YAML document, or one item of a list, that has been parsed but not decoded.
type Document struct {
	file string
	root *yaml.Node
}

// findChild returns the key node and the value node for a key of a mapping, in any letter case. An exact match wins.
// For a list, the key is an index, and both results are the item. Both are nil if there is no such child.
func findChild(parent *yaml.Node, key string) (keyNode, valueNode *yaml.Node) {
	if parent.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(parent.Content) {
			return parent.Content[i], parent.Content[i]
		}
		return nil, nil
	}
	for pair := range slices.Chunk(parent.Content, 2) {
		if pair[0].Value == key {
			return pair[0], pair[1]
		}
		if keyNode == nil && strings.EqualFold(pair[0].Value, key) {
			keyNode, valueNode = pair[0], pair[1]
		}
	}
	return keyNode, valueNode
}

// value returns the value of a top-level key, or nil.
func (d Document) value(key string) *yaml.Node {
	_, value := findChild(d.root, key)
	return value
}

// hasAny reports whether the document has at least one of some top-level keys.
func (d Document) hasAny(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return d.value(key) != nil })
}

func (d Document) text(key string) string {
	if value := d.value(key); value != nil {
		return value.Value
	}
	return ""
}

// Position returns FILE:LINE for a field path, such as "spec.methods[1]". If the document lacks the field,
// it returns the position of the field's nearest parent. The empty path gives the position of the document.
func (d Document) Position(path string) string {
	line, node := d.root.Line, d.root
	for key := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '.' || c == '[' || c == ']' }) {
		keyNode, valueNode := findChild(node, key)
		if keyNode == nil {
			break
		}
		line, node = keyNode.Line, valueNode
	}
	return fmt.Sprintf("%s:%d", d.file, line)
}

// Decode fills obj from the document. It returns a warning for each field that obj's type does not have.
func (d Document) Decode(obj any) (warnings []string, err error) {
	keepAsText(d.root)
	var tree any
	if err := d.root.Decode(&tree); err != nil {
		return nil, d.yamlError(err)
	}
	if fields, ok := tree.(map[string]any); ok {
		delete(fields, "status") // only the server writes the status, so even a malformed status is ignored
	}
	if _, hasFreeFormInput := obj.(*v1.WorkflowRun); hasFreeFormInput {
		tree = withExactNumbers(tree, d.root)
	}
	data, err := json.Marshal(tree)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Position(""), err)
	}
	unknown, err := Decode(data, obj)
	if mismatch, ok := errors.AsType[*FieldError](err); ok {
		return nil, fmt.Errorf("%s: %w", d.Position(mismatch.Field), err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Position(""), err)
	}
	for _, path := range unknown {
		warnings = append(warnings, d.Position(path)+": "+UnknownField(obj, path))
	}
	return warnings, nil
}

// yamlError adds the file's name to an error in a document that parses, such as a repeated key.
func (d Document) yamlError(err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	message = strings.TrimSpace(strings.TrimPrefix(message, "unmarshal errors:"))
	if lineAndCause, found := strings.CutPrefix(message, "line "); found {
		return fmt.Errorf("%s:%s", d.file, lineAndCause)
	}
	return fmt.Errorf("%s: %s", d.file, message)
}
