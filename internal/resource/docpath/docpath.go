// Package docpath reads and writes the parts of a JSON document that the paths of a Workflow name.
//
// A path is JSONPath (RFC 9535). A document is decoded JSON whose numbers are json.Number, so that they keep every digit.
package docpath

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"
)

// A Path names places in a document.
type Path struct{ parsed *jsonpath.Path }

// stringOrMember matches a quoted string, or a member such as .id, ..id or .order-id.
var stringOrMember = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\.\.?[\pL_][\pL\pN_]*(?:-[\pL\pN_]+)*`)

// bracketHyphens puts a member such as .order-id in brackets, since the RFC allows a hyphen only there. It leaves any other token as it is.
func bracketHyphens(token string) string {
	name, isMember := strings.CutPrefix(token, ".")
	if !isMember || !strings.Contains(name, "-") {
		return token
	}
	if name, isDescendant := strings.CutPrefix(name, "."); isDescendant {
		return "..['" + name + "']"
	}
	return "['" + name + "']"
}

// Parse parses a path. An empty text is the whole document.
func Parse(text string) (Path, error) {
	parsed, err := jsonpath.Parse(stringOrMember.ReplaceAllStringFunc(cmp.Or(text, "$"), bracketHyphens))
	if err != nil {
		return Path{}, fmt.Errorf("must be a JSONPath, such as $.order.id (%w)", err)
	}
	return Path{parsed}, checkFilters(parsed)
}

// IsSingular reports whether the path can match at most one place, because it has only names and indexes.
func (p Path) IsSingular() bool { return p.parsed.Query().Singular() != nil }

// Write returns a copy of a document that has a value at the path. It creates the objects that are missing on the way.
func (p Path) Write(document, value any) (any, error) {
	if !p.IsSingular() {
		return nil, errors.New("the path can match more than one place")
	}
	return write(document, p.parsed.Query().Segments(), value)
}

func write(parent any, segments []*spec.Segment, value any) (any, error) {
	if len(segments) == 0 {
		return value, nil
	}
	selector := segments[0].Selectors()[0]
	if index, isIndex := selector.(spec.Index); isIndex {
		return writeItem(parent, int(index), segments[1:], value)
	}
	name := string(selector.(spec.Name))
	object, isObject := parent.(map[string]any)
	if !isObject && parent != nil {
		return nil, fmt.Errorf("the value that would hold %q is not an object", name)
	}
	child, err := write(object[name], segments[1:], value)
	copied := map[string]any{}
	maps.Copy(copied, object)
	copied[name] = child
	return copied, err
}

func writeItem(parent any, index int, rest []*spec.Segment, value any) (any, error) {
	list, _ := parent.([]any)
	position := index
	if index < 0 {
		position += len(list)
	}
	if position < 0 || position >= len(list) {
		return nil, fmt.Errorf("there is no list with an item %d", index)
	}
	child, err := write(list[position], rest, value)
	copied := slices.Clone(list)
	copied[position] = child
	return copied, err
}

// Decode returns the document that some valid JSON holds. No JSON at all gives nil.
func Decode(data []byte) any {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var document any
	_ = decoder.Decode(&document) // The only possible error is the end of empty data.
	return document
}

// Encode returns a document as compact JSON, with the keys of each object in order.
func Encode(document any) json.RawMessage {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(document) // A decoded document always encodes.
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
