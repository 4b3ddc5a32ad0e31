package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// checkJSON returns an error, with the file's name and the line, unless text is a sequence of valid JSON values.
func checkJSON(name string, text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		start := decoder.InputOffset()
		err := decoder.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			continue
		}
		// Unlike the decoder, Unmarshal gives the offset of every error, including a missing end.
		err = json.Unmarshal(text[start:], new(json.RawMessage))
		end := start
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			end += max(0, syntax.Offset-1)
		}
		return fmt.Errorf("%s:%d: invalid JSON: %w", name, 1+bytes.Count(text[:end], []byte("\n")), err)
	}
}

// parseJSON converts a sequence of valid JSON values to YAML nodes, which remember their lines for error messages.
// The YAML parser cannot do this itself: it refuses JSON's escaped slashes and surrogate pairs.
func parseJSON(text []byte) []*yaml.Node {
	parser := jsonParser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	parser.decoder.UseNumber()
	var documents []*yaml.Node
	for parser.decoder.More() {
		documents = append(documents, parser.readValue())
	}
	return documents
}

type jsonParser struct {
	text    []byte
	decoder *json.Decoder
	// offset is where the last token ended, and line is the line at that offset.
	offset int64
	line   int
}

func (p *jsonParser) readToken() json.Token {
	token, _ := p.decoder.Token() // the text is valid JSON
	end := p.decoder.InputOffset()
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	return token
}

func (p *jsonParser) readValue() *yaml.Node {
	token := p.readToken()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.decoder.More() {
			node.Content = append(node.Content, p.readValue())
		}
		p.readToken() // the closing bracket
	case string:
		node.Tag, node.Value = "!!str", token
	case nil:
		node.Tag, node.Value = "!!null", "null"
	default: // a number or a boolean, which YAML spells in the same way
		node.Value = fmt.Sprint(token)
	}
	return node
}
