package config

import (
	"cmp"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/knadh/koanf/v2"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/spelling"
)

// Koanf reads what the application has loaded into k, with the precedence of a
// [File]. With the path "", k is read like a file: keys other than mpool,
// mpool_* and pools are left alone. So is a subtree that has an mpool key. Any
// other subtree stands for mpool itself, and may hold pools beside the default
// pool's parameters. A path that k lacks sets nothing.
//
// A provider of the environment makes sm.transit.ttl of sm.transit_ttl, so that
// k has both. Of two such spellings, the one in more words wins.
func Koanf(k *koanf.Koanf, path string) Source {
	return Source{[]layer{{rankFile, func(r *reader) {
		if k == nil {
			r.found.Add(Origin{Place: "Koanf"}, "the instance is nil")
			return
		}
		// Get finds nothing under a path that is only the start of a longer key, and
		// koanf keeps "a.b: 1" in a file as one key.
		delim := cmp.Or(k.Delim(), ".")
		leaves, likeFile := []leaf{}, path == ""
		walk("", delim, reflect.ValueOf(k.Raw()), func(name string, v reflect.Value) {
			if name == path {
				leaves = append(leaves, leaf{name, nil, v})
			} else if rest, ok := strings.CutPrefix(name, path+delim); ok || path == "" {
				words := dotted(strings.ReplaceAll(rest, delim, "."))
				leaves, likeFile = append(leaves, leaf{name, words, v}), likeFile || ours(words[0]) && spelling.Fold(words[0]) != "pools"
			}
		})
		slices.SortFunc(leaves, func(a, b leaf) int { return cmp.Compare(a.name, b.name) })
		for _, l := range leaves {
			if !likeFile {
				l.words = append([]string{"mpool"}, l.words...)
			}
			if len(l.words) > 0 && ours(l.words[0]) {
				r.addValue(l.words, l.value, Origin{Place: "koanf " + l.name})
			}
		}
		most := map[address]int{}
		for _, e := range r.entries {
			if !e.empty {
				most[e.address] = max(most[e.address], len(dotted(e.written)))
			}
		}
		r.entries = slices.DeleteFunc(r.entries, func(e entry) bool { return len(dotted(e.written)) < most[e.address] })
	}}}}
}

type leaf struct {
	name  string   // as the application knows it
	words []string // below the path
	value reflect.Value
}

// walk visits what koanf's All returns, but also looks into maps of any type.
func walk(name, delim string, v reflect.Value, visit func(string, reflect.Value)) {
	if v = indirect(v); v.Kind() != reflect.Map || v.Len() == 0 {
		visit(name, v)
		return
	}
	for word, child := range v.Seq2() {
		walk(strings.TrimPrefix(name+delim+fmt.Sprint(word), delim), delim, child, visit)
	}
}

// addValue turns a Go value back into the text that a file would have had.
func (r *reader) addValue(words []string, v reflect.Value, at Origin) {
	raw, plain := syntax.Entry{Path: words}, true
	switch v.Kind() {
	case reflect.Invalid, reflect.Map:
		raw.Empty = true
	case reflect.Slice, reflect.Array:
		items := make([]string, v.Len())
		for i := 0; i < len(items) && plain; i++ {
			items[i], plain = textOf(indirect(v.Index(i)))
		}
		raw.Text, raw.Array = strings.Join(items, ","), true
	default:
		raw.Text, plain = textOf(v)
	}
	if plain {
		// The application may have loaded its environment into the koanf.
		r.add(raw, key{origin: at, injected: serviceVariable.MatchString(strings.ToUpper(spelling.Fold(raw.Key())) + "=" + raw.Text)})
	} else {
		r.found.Add(at, "a %v is no value of a parameter; give a string, a number, a bool or a list of them", v.Type())
	}
}

func indirect(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	return v
}

func textOf(v reflect.Value) (text string, plain bool) {
	switch {
	case !v.IsValid():
		return "", true
	case v.Type() == reflect.TypeFor[fs.FileMode]():
		return fmt.Sprintf("%#o", v.Uint()), true
	case v.CanFloat(): // every number of a JSON file
		return strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits()), true
	case v.CanInt(), v.CanUint(), v.Kind() == reflect.Bool, v.Kind() == reflect.String:
		return fmt.Sprint(v.Interface()), true
	}
	return "", false
}
