package syntax

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq"}

// scalarAt makes a node for JSON or TOML, which are read as YAML's tree so that one walk serves all three.
func (r *reader) scalarAt(offset int, text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text, Line: r.lineAt(offset)}
}

func (r *reader) document(root *yaml.Node, ifNoMapping string) {
	if root.Kind == yaml.MappingNode {
		r.mapping(nil, root, map[string]bool{}, 0)
	} else if root.Tag != "!!null" {
		r.syntaxError(root.Line, "%s", ifNoMapping)
	}
}

// mapping reads the keys of n that are not taken. Those that "<<" merges in
// yield to the mapping's own, and to those merged earlier.
func (r *reader) mapping(path []string, n *yaml.Node, taken map[string]bool, merges int) {
	var own []string
	var merged []*yaml.Node
	for i := 0; i+1 < len(n.Content) && !r.stopped; i += 2 {
		key, value := target(n.Content[i]), target(n.Content[i+1])
		// An alias can repeat a long key for nothing. What is cut here is too long to be ours.
		name := fmt.Sprintf("%.*s", MaxKeyLength+1, key.Value)
		switch folded := strings.ToLower(name); {
		case merges > 0 && !r.spend(key.Line, 1, len(name)):
		case key.Tag == "!!merge" && value.Kind != yaml.SequenceNode:
			merged = append(merged, value)
			r.spend(key.Line, 1, 0)
		case key.Tag == "!!merge":
			merged = append(merged, value.Content...)
			r.spend(key.Line, 1+len(value.Content), 0)
		case !taken[folded]:
			own = append(own, folded)
			if inner, ok := r.descend(path, name, key.Line); ok {
				r.value(inner, value, key.Line)
			}
		}
	}
	for _, name := range own {
		taken[name] = true
	}
	for _, m := range merged {
		if m = target(m); m.Kind != yaml.MappingNode {
			r.fault(m.Line, `"<<" can merge only mappings`)
		} else if merges == maxDepth {
			r.stop(m.Line, "aliases are merged more than %d deep", maxDepth)
		} else {
			r.mapping(path, m, taken, merges+1)
		}
	}
}

func (r *reader) value(path []string, n *yaml.Node, line int) {
	e := Entry{Path: path, Line: line, Array: n.Kind == yaml.SequenceNode, Empty: n.Kind == yaml.MappingNode || n.Tag == "!!null"}
	switch {
	case !r.admit(e, n):
	case n.Kind == yaml.MappingNode:
		r.emit(e, "")
		r.mapping(path, n, map[string]bool{}, 0)
	case n.Kind == yaml.SequenceNode:
		var items []string
		for _, item := range n.Content {
			if item = target(item); !r.spend(line, 1, 0) || !r.admit(e, item) {
				return
			} else if item.Kind != yaml.ScalarNode {
				r.fault(line, "%s: an array may hold only plain values; write a TOML table with single brackets", e.Key())
				return
			} else if item.Tag != "!!null" {
				items = append(items, item.Value)
			}
		}
		r.emit(e, strings.Join(items, ","))
	case n.Style == 0:
		r.emit(e, Unquote(n.Value)) // curly quotes
	default:
		r.emit(e, strings.TrimRight(n.Value, "\n"))
	}
}

// admit counts n's text against the limits, and refuses a tag that would silently drop out of
// the value: "!sm" is an empty string, "!env HOME" is "HOME", and "!!binary" is never decoded.
func (r *reader) admit(e Entry, n *yaml.Node) bool {
	if n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, n.Tag) {
		r.fault(n.Line, `%s: YAML reads %.80q as a tag; quote text that begins with "!", and leave components out with "^"`, e.Key(), n.Tag)
		return false
	}
	return r.spend(e.Line, 0, len(n.Value))
}

func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
