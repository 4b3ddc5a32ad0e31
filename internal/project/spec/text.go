package spec

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toUTF8 decodes a file that starts with a byte order mark.
func toUTF8(data []byte) []byte {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		return decoded
	}
	return data
}

// normalize returns a file as UTF-8 that the YAML parser takes, with each line
// where it was.
func normalize(data []byte) []byte {
	if data = toUTF8(data); json.Valid(data) {
		// JSON may be indented with tabs; YAML may not.
		return bytes.ReplaceAll(jsonString.ReplaceAllFunc(data, requote), []byte("\t"), []byte(" "))
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	for i, line := range lines {
		if len(bytes.TrimSpace(line)) == 0 {
			lines[i] = bytes.TrimLeft(line, "\t") // a tab on an empty line indents nothing
		}
	}
	return bytes.Join(lines, nil)
}

var jsonString = regexp.MustCompile(`"([^"\\]|\\.)*"`)

// requote spells a JSON string as YAML does, which has no escaped slashes or
// surrogate pairs, and reads some other characters as line breaks.
func requote(quoted []byte) []byte {
	var text string
	if !utf8.Valid(quoted) || json.Unmarshal(quoted, &text) != nil {
		return quoted // for the parser to refuse
	}
	return strconv.AppendQuoteToASCII(nil, text)
}

// keepAsText stops keys and dates from being read as anything but what was
// written: JSON has only strings for them.
func keepAsText(node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if child.Kind == yaml.ScalarNode && child.Tag != "!!merge" && (isKey || child.Tag == "!!timestamp") {
			child.Tag = "!!str"
		}
		keepAsText(child)
	}
}

// keepValuesAsText does that for a mapping's values, so that 0755 and no stay as written.
func keepValuesAsText(mapping *yaml.Node) {
	for _, child := range mapping.Content {
		if child.Kind == yaml.ScalarNode && child.Tag != "!!merge" && child.Tag != "!!null" {
			child.Tag = "!!str"
		}
	}
}
