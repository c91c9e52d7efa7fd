package syntax

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"go.yaml.in/yaml/v4"
)

func (r *reader) readTOML() {
	data := []byte(r.text)
	var p unstable.Parser
	p.Reset(data)
	root := &yaml.Node{Kind: yaml.MappingNode}
	for table := root; p.NextExpression(); {
		n := p.Expression()
		if n.Kind == unstable.KeyValue {
			table.Content = append(table.Content, r.tomlKey(n), r.tomlNode(n.Value()))
			continue
		}
		table = &yaml.Node{Kind: yaml.MappingNode}
		value := table
		if n.Kind == unstable.ArrayTable {
			value = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{table}}
		}
		root.Content = append(root.Content, r.tomlKey(n), value)
	}
	r.mapping(nil, root, map[string]bool{}, 0)
	if err := p.Error(); err != nil {
		offset := len(data)
		if at, ok := errors.AsType[*unstable.ParserError](err); ok {
			// Highlight should be a part of data. Parser.Range panics if it is not.
			offset = cap(data) - cap(at.Highlight)
		}
		r.syntaxError(r.lineAt(offset), `not valid TOML: %.200v (text, sizes and modes need quotes: "sm", "64M", "0600")`, err)
	}
}

func (r *reader) tomlKey(n *unstable.Node) *yaml.Node {
	words, offset := []string{}, 0
	for it := n.Key(); it.Next(); {
		words, offset = append(words, string(it.Node().Data)), int(it.Node().Raw.Offset)
	}
	return r.scalarAt(offset, strings.Join(words, "."))
}

func (r *reader) tomlNode(value *unstable.Node) *yaml.Node {
	n := r.scalarAt(int(value.Raw.Offset), string(value.Data))
	switch it := value.Children(); value.Kind {
	case unstable.InlineTable:
		for n.Kind = yaml.MappingNode; it.Next(); {
			n.Content = append(n.Content, r.tomlKey(it.Node()), r.tomlNode(it.Node().Value()))
		}
	case unstable.Array:
		for n.Kind = yaml.SequenceNode; it.Next(); {
			n.Content = append(n.Content, r.tomlNode(it.Node()))
		}
	}
	return n
}
