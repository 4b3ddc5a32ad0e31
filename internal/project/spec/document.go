package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A document is one resource in a file.
type document struct {
	name string
	node *yaml.Node
}

// child returns a mapping's key, in any letter case, and its value.
func (document) child(mapping *yaml.Node, key string) (name, value *yaml.Node) {
	if mapping.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(mapping.Content) {
			return mapping.Content[i], mapping.Content[i]
		}
		return nil, nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if strings.EqualFold(pair[0].Value, key) {
			return pair[0], pair[1]
		}
	}
	return nil, nil
}

// has reports whether the document has any of some keys.
func (d document) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		name, _ := d.child(d.node, key)
		return name != nil
	})
}

func (d document) text(key string) string {
	if _, value := d.child(d.node, key); value != nil {
		return value.Value
	}
	return ""
}

// place returns FILE:LINE for a field, or for as much of its path as is there.
func (d document) place(path string) string {
	line, node := d.node.Line, d.node
	for key := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '.' || c == '[' || c == ']' }) {
		name, value := d.child(node, key)
		if name == nil {
			break
		}
		line, node = name.Line, value
	}
	return fmt.Sprintf("%s:%d", d.name, line)
}

// decode fills obj, and words a warning for each field that it has no place for.
func (d document) decode(obj any) (warnings []string, err error) {
	keepAsText(d.node)
	var tree any
	if err := d.node.Decode(&tree); err != nil {
		return nil, yamlError(d.name, err)
	}
	if fields, ok := tree.(map[string]any); ok {
		delete(fields, "status") // the server's own, however it is written
	}
	data, err := json.Marshal(tree)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.place(""), err)
	}
	unknown, err := Decode(data, obj)
	if wrong, ok := errors.AsType[*FieldError](err); ok {
		return nil, fmt.Errorf("%s: %w", d.place(wrong.Field), err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", d.place(""), err)
	}
	for _, path := range unknown {
		warnings = append(warnings, d.place(path)+": "+UnknownField(obj, path))
	}
	return warnings, nil
}

// yamlError words an error in a well-formed document, such as a repeated key.
func yamlError(name string, err error) error {
	message := strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:"))
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		return fmt.Errorf("%s:%s", name, rest)
	}
	return fmt.Errorf("%s: %s", name, message)
}
