package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/stokefn/stoke/internal/textfile"
)

// Parse returns the root node of each document in a YAML or JSON file.
// After a syntax error it also returns the documents that came before the error.
func Parse(name string, data []byte) ([]*yaml.Node, error) {
	text := textfile.Decode(data)
	lines := slices.Collect(bytes.Lines(text))
	for i, line := range lines {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("%s:%d: the text is not UTF-8; save the file as UTF-8", name, i+1)
		}
		// Editors leave tabs on blank lines, and the YAML parser refuses them.
		if len(bytes.TrimSpace(line)) == 0 {
			lines[i] = bytes.TrimLeft(line, "\t")
		}
	}
	jsonErr := checkJSON(name, text)
	if jsonErr == nil {
		return parseJSON(text), nil
	}
	documents, err := parseYAML(lines)
	if err == nil {
		return documents, nil
	}
	if strings.EqualFold(filepath.Ext(name), ".json") {
		return nil, jsonErr
	}
	return documents, locateSyntaxError(name, lines, err)
}

func parseYAML(lines [][]byte) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(bytes.Join(lines, nil)))
	var documents []*yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return documents, err
		}
		documents = append(documents, document.Content[0])
	}
}

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// yamlErrorMeanings explains the parser's most common messages.
var yamlErrorMeanings = map[string]string{
	"found character that cannot start any token":           "; indent with spaces and not tabs, and quote a value that begins with a symbol",
	"did not find expected alphabetic or numeric character": "; quote a value that begins with * or &",
	"did not find expected key":                             "; check this line's indentation and quotes",
}

// locateSyntaxError adds the file's name and the right line to an error from the YAML parser.
// The parser names no line, or a line near the start of the enclosing block.
// So this searches for the shortest prefix of the file that fails with the same error.
func locateSyntaxError(name string, lines [][]byte, cause error) error {
	index := sort.Search(len(lines), func(i int) bool {
		_, err := parseYAML(lines[:i+1])
		return err != nil && err.Error() == cause.Error()
	})
	message := yamlErrorPrefix.ReplaceAllString(cause.Error(), "")
	return fmt.Errorf("%s:%d: invalid YAML: %s%s", name, index+1, message, yamlErrorMeanings[message])
}

// keepAsText makes mapping keys and timestamps decode as the text that was written, since JSON has only strings for them.
func keepAsText(node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if child.Kind == yaml.ScalarNode && child.Tag != "!!merge" && (isKey || child.Tag == "!!timestamp") {
			child.Tag = "!!str"
		}
		keepAsText(child)
	}
}

// keepValuesAsText makes a mapping's values decode as the text that was written, so that 0755 does not become 493.
func keepValuesAsText(mapping *yaml.Node) {
	for _, child := range mapping.Content {
		if child.Kind == yaml.ScalarNode && child.Tag != "!!merge" && child.Tag != "!!null" {
			child.Tag = "!!str"
		}
	}
}

// withExactNumbers replaces each float in a value with the digits that were written, if JSON can spell the number in that way.
// node is what the value was decoded from.
func withExactNumbers(value any, node *yaml.Node) any {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch value := value.(type) {
	case float64:
		if json.Valid([]byte(node.Value)) {
			return json.Number(node.Value)
		}
	case []any:
		for i := range min(len(value), len(node.Content)) {
			value[i] = withExactNumbers(value[i], node.Content[i])
		}
	case map[string]any:
		for pair := range slices.Chunk(node.Content, 2) {
			key := pair[0].Value
			if entry, exists := value[key]; exists && node.Kind == yaml.MappingNode && pair[0].Tag == "!!str" {
				value[key] = withExactNumbers(entry, pair[1])
			}
		}
	}
	return value
}
