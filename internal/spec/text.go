package spec

import (
	"bytes"
	"encoding/json"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// normalize returns a file as UTF-8 that the YAML parser takes, with each line
// where it was.
func normalize(data []byte) []byte {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		data = decoded
	}
	if json.Valid(data) {
		// JSON may be indented with tabs and may escape slashes; YAML may not.
		return bytes.ReplaceAll(unescapeSlashes(data), []byte("\t"), []byte(" "))
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	for i, line := range lines {
		if len(bytes.TrimSpace(line)) == 0 {
			lines[i] = bytes.TrimLeft(line, "\t") // a tab on an empty line indents nothing
		}
	}
	return bytes.Join(lines, nil)
}

func unescapeSlashes(data []byte) []byte {
	out := make([]byte, 0, len(data))
	for i := 0; i < len(data); i++ {
		if data[i] == '\\' {
			if i++; data[i] != '/' {
				out = append(out, '\\')
			}
		}
		out = append(out, data[i])
	}
	return out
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
