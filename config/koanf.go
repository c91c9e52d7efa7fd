package config

import (
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/knadh/koanf/v2"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/keys"
	"github.com/mcapool/mcapool/internal/spelling"
)

// Koanf reads what the application has loaded into k, with the precedence of a
// [File]. With the path "", k is read like a file: keys other than mpool,
// mpool_* and pools are left alone. So is a subtree that has an mpool key. Any
// other subtree stands for mpool itself, and may hold pools beside the default
// pool's parameters. A path that k lacks sets nothing.
func Koanf(k *koanf.Koanf, path string) Source {
	return Source{[]layer{{rankFile, func(found *keys.Mistakes) []keys.Entry {
		if k == nil {
			found.Add(keys.Origin{Place: "Koanf"}, "the instance is nil")
			return nil
		}
		t := tree{delim: k.Delim()}
		// Get finds nothing under a path that is only the start of a longer key, and
		// koanf keeps "a.b: 1" in a file as one key.
		t.collect(nil, reflect.ValueOf(k.Raw()))
		t.cut(path)
		likeFile := path == "" || slices.ContainsFunc(t.leaves, func(l leaf) bool {
			return len(l.words) > 0 && keys.Ours(l.words[0]) && spelling.Fold(l.words[0]) != "pools"
		})
		var entries []keys.Entry
		for _, l := range t.leaves {
			if !likeFile {
				l.words = append([]string{"mpool"}, l.words...)
			}
			if len(l.words) > 0 && keys.Ours(l.words[0]) {
				entries = l.appendTo(entries, found)
			}
		}
		return entries
	}}}}
}

func dotted(key string) []string { return strings.Split(key, ".") }

// A tree is an application's values, whether their keys were nested or joined.
type tree struct {
	delim  string
	leaves []leaf
}

type leaf struct {
	key   string // as the application knows it
	words []string
	value reflect.Value
}

func (t *tree) split(key string) []string {
	if t.delim == "" {
		return []string{key}
	}
	return strings.Split(key, t.delim)
}

func (t *tree) collect(words []string, v reflect.Value) {
	if v = indirect(v); v.Kind() != reflect.Map || v.Len() == 0 {
		t.leaves = append(t.leaves, leaf{strings.Join(words, t.delim), words, v})
		return
	}
	children := map[string]reflect.Value{}
	for name, child := range v.Seq2() {
		children[fmt.Sprint(name)] = child
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		t.collect(slices.Concat(words, t.split(name)), children[name])
	}
}

// cut keeps the leaves under path. Below it, a dot separates words too.
func (t *tree) cut(path string) {
	var prefix []string
	if path != "" {
		prefix = t.split(path)
	}
	t.leaves = slices.DeleteFunc(t.leaves, func(l leaf) bool {
		return len(l.words) < len(prefix) || !slices.Equal(l.words[:len(prefix)], prefix)
	})
	for i, l := range t.leaves {
		t.leaves[i].words = nil
		for _, word := range l.words[len(prefix):] {
			t.leaves[i].words = append(t.leaves[i].words, dotted(word)...)
		}
	}
}

// appendTo turns a Go value back into the text that a file would have had.
func (l leaf) appendTo(entries []keys.Entry, found *keys.Mistakes) []keys.Entry {
	at, raw := keys.Origin{Place: "koanf " + l.key}, syntax.Entry{Path: l.words}
	plain := true
	switch v := l.value; v.Kind() {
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
	if !plain {
		found.Add(at, "a %v is no value of a parameter; give a string, a number, a bool or a list of them", l.value.Type())
		return entries
	}
	return appendEntry(entries, raw, at, found)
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
