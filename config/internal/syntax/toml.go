package syntax

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

func (r *reader) readTOML(text string) {
	data := []byte(text)
	var p unstable.Parser
	p.Reset(data)
	var table []string
	wanted := true
	for !r.stopped && p.NextExpression() {
		n := p.Expression()
		if n.Kind == unstable.KeyValue {
			if wanted {
				r.tomlPair(table, n)
			}
			continue
		}
		var line int
		table, line, wanted = r.tomlKey(nil, n)
		if wanted && n.Kind == unstable.ArrayTable {
			r.fault(line, "write [%.80s] with single brackets", strings.Join(table, "."))
			wanted = false
		} else if wanted {
			r.emit(Entry{Path: table, Empty: true, Line: line})
		}
	}
	if err := p.Error(); err != nil {
		line := 0
		if at, ok := errors.AsType[*unstable.ParserError](err); ok {
			// Highlight should be a part of data. Parser.Range panics if it is not.
			line = r.lineAt(min(cap(data)-cap(at.Highlight), len(data)-1))
		}
		r.fault(line, `not valid TOML: %.200v (text, sizes and modes need quotes: "sm", "64M", "0600")`, err)
	}
}

func (r *reader) tomlKey(path []string, n *unstable.Node) (inner []string, line int, wanted bool) {
	for words := n.Key(); words.Next(); {
		line = r.lineAt(int(words.Node().Raw.Offset))
		if path, wanted = r.descend(path, string(words.Node().Data), line); !wanted {
			break
		}
	}
	return path, line, wanted
}

func (r *reader) tomlPair(table []string, pair *unstable.Node) {
	path, line, wanted := r.tomlKey(table, pair)
	if !wanted {
		return
	}
	switch value := pair.Value(); value.Kind {
	case unstable.InlineTable:
		r.emit(Entry{Path: path, Empty: true, Line: line})
		for pairs := value.Children(); pairs.Next(); {
			r.tomlPair(path, pairs.Node())
		}
	case unstable.Array:
		var items []string
		for it := value.Children(); it.Next() && r.spend(line, 0); {
			if kind := it.Node().Kind; kind == unstable.Array || kind == unstable.InlineTable {
				r.nestedArray(path, line)
				return
			}
			items = append(items, string(it.Node().Data))
		}
		r.emit(Entry{Path: path, Text: strings.Join(items, ","), Array: true, Line: line})
	default:
		r.emit(Entry{Path: path, Text: string(value.Data), Line: line})
	}
}
