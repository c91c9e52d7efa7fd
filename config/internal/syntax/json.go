package syntax

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/jsonc"
	"go.yaml.in/yaml/v4"
)

func (r *reader) readJSON() {
	data := jsonc.ToJSON([]byte(r.text)) // keeps every offset
	if len(bytes.TrimSpace(data)) == 0 {
		return
	}
	// Unmarshal limits the depth, and places an error exactly. A stream of tokens does neither.
	if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		r.syntaxError(r.lineAt(int(err.Offset)-1), "not valid JSON: %v (text needs double quotes, and a comment begins with //)", err)
		return
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	r.document(r.jsonNode(d), "a JSON file holds one object, in braces")
}

// jsonNode reads the next value. The text is valid, so the decoder cannot fail.
func (r *reader) jsonNode(d *json.Decoder) *yaml.Node {
	token, _ := d.Token()
	n := r.scalarAt(int(d.InputOffset())-1, fmt.Sprint(token))
	switch token {
	case json.Delim('{'):
		n.Kind = yaml.MappingNode
	case json.Delim('['):
		n.Kind = yaml.SequenceNode
	case nil:
		n.Tag, n.Value = "!!null", ""
	}
	if n.Kind != yaml.ScalarNode {
		for d.More() {
			n.Content = append(n.Content, r.jsonNode(d))
		}
		_, _ = d.Token()
	}
	return n
}
