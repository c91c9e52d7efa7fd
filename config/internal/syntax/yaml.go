package syntax

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	yamlVersion     = regexp.MustCompile(`(?m)^(%YAML[ \t]+)1\.2\b`)
	plainTag        = regexp.MustCompile(`^!!(str|int|float|bool|null|timestamp|map|seq)$`)
	yamlIndent      = regexp.MustCompile(`(?m)^[ \t]+`)
	tabIndented     = regexp.MustCompile(`(?m)^ *\t[ \t]*[^#\s]`)
	spaceIndented   = regexp.MustCompile(`(?m)^\t* [ \t]*[^#\s]`)
)

func (r *reader) readYAML(text string) {
	// The parser refuses any version but 1.1. They differ in what values mean, which it is not asked.
	text = yamlVersion.ReplaceAllString(text, "${1}1.1")
	docs, err := yamlDocuments(text)
	if err != nil && strings.Contains(text, "\t") {
		// YAML forbids indenting with tabs, but tabs alone can mean only one thing.
		if tab := tabIndented.FindStringIndex(text); tab != nil && spaceIndented.MatchString(text) {
			r.fault(r.lineAt(tab[0]), "the file is indented with both tabs and spaces; use spaces")
			return
		}
		text = yamlIndent.ReplaceAllStringFunc(text, func(indent string) string { return strings.ReplaceAll(indent, "\t", "  ") })
		docs, err = yamlDocuments(text)
	}
	if err != nil {
		r.yamlFault(text, err)
		return
	}
	for _, root := range docs {
		if root.Kind == yaml.MappingNode {
			r.yamlMapping(nil, root, map[string]bool{}, 0)
		} else if root.ShortTag() != "!!null" {
			r.fault(root.Line, `a YAML file holds "key: value" lines, with a space after the colon`)
		}
	}
}

// yamlFault reports the first line at which the error appears. The parser's own
// line is missing for some errors, counts from 0 for others, and is often where the
// enclosing mapping began. The newline in front keeps it from naming the text's end.
func (r *reader) yamlFault(text string, err error) {
	lines := strings.SplitAfter(text, "\n")
	errorOf := func(lines []string) string {
		_, err := yamlDocuments("\n" + strings.Join(lines, ""))
		return fmt.Sprint(err)
	}
	whole := errorOf(lines)
	line := 1 + sort.Search(len(lines)-1, func(i int) bool { return errorOf(lines[:i+1]) == whole })
	r.fault(line, "not valid YAML: %.200s", yamlErrorPrefix.ReplaceAllString(err.Error(), ""))
}

// yamlDocuments parses text into nodes, in which aliases are not yet expanded.
func yamlDocuments(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, doc.Content...)
	}
}

// yamlMapping reads the keys of n that are not taken. Those that "<<" merges in
// yield to the mapping's own, and to those merged earlier.
func (r *reader) yamlMapping(path []string, n *yaml.Node, taken map[string]bool, merges int) {
	if merges > maxDepth {
		r.stop(n.Line, "aliases are merged more than %d deep", maxDepth)
	}
	var own []string
	var merged []*yaml.Node
	for i := 0; i+1 < len(n.Content) && !r.stopped; i += 2 {
		key, value := target(n.Content[i]), target(n.Content[i+1])
		if merges > 0 && !r.spend(key.Line, len(key.Value)) {
			return
		}
		switch name := strings.ToLower(key.Value); {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case !taken[name]:
			own = append(own, name)
			if inner, ok := r.descend(path, key.Value, key.Line); ok {
				r.yamlValue(inner, value, key.Line)
			}
		}
	}
	for _, name := range own {
		taken[name] = true
	}
	for _, m := range merged {
		if m = target(m); !r.spend(m.Line, 0) {
			return
		}
		if m.Kind != yaml.MappingNode {
			r.fault(m.Line, `"<<" can merge only mappings`)
			continue
		}
		r.yamlMapping(path, m, taken, merges+1)
	}
}

// tagged reports a tag that would silently drop out of the value: "!sm" is an
// empty string, "!env HOME" is "HOME", and "!!binary" is never decoded.
func (r *reader) tagged(path []string, n *yaml.Node) bool {
	if n.Style&yaml.TaggedStyle == 0 || plainTag.MatchString(n.ShortTag()) {
		return false
	}
	r.fault(n.Line, `%.80s: YAML reads %.80q as a tag; quote text that begins with "!", and leave components out with "^"`,
		strings.Join(path, "."), n.Tag)
	return true
}

func (r *reader) yamlValue(path []string, n *yaml.Node, line int) {
	if r.tagged(path, n) {
		return
	}
	switch n.Kind {
	case yaml.MappingNode:
		r.emit(Entry{Path: path, Empty: true, Line: line})
		r.yamlMapping(path, n, map[string]bool{}, 0)
	case yaml.SequenceNode:
		var items []string
		for _, item := range n.Content {
			if item = target(item); !r.spend(line, len(item.Value)) || r.tagged(path, item) {
				return
			}
			if item.Kind != yaml.ScalarNode {
				r.nestedArray(path, line)
				return
			}
			if item.ShortTag() != "!!null" {
				items = append(items, item.Value)
			}
		}
		r.emit(Entry{Path: path, Text: strings.Join(items, ","), Array: true, Line: line})
	default:
		text := n.Value
		if n.Style == 0 {
			text = Unquote(text) // curly quotes
		}
		if r.spend(line, len(text)) {
			r.emit(Entry{Path: path, Text: strings.TrimRight(text, "\n"), Empty: n.ShortTag() == "!!null", Line: line})
		}
	}
}

func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
