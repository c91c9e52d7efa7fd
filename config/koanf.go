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
		t := tree{delim: k.Delim(), found: found}
		root := k.Get(path)
		top, _ := root.(map[string]any)
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(top)), func(name string) bool { return !keys.Ours(dotted(name)[0]) })
		if path != "" && !slices.ContainsFunc(names, func(name string) bool { return spelling.Fold(dotted(name)[0]) != "pools" }) {
			t.walk([]string{"mpool"}, path, reflect.ValueOf(root))
			return t.entries
		}
		for _, name := range names {
			t.walk(dotted(name), strings.TrimPrefix(path+t.delim+name, t.delim), reflect.ValueOf(top[name]))
		}
		return t.entries
	}}}}
}

func dotted(key string) []string { return strings.Split(key, ".") }

// A tree turns Go values back into the text that a file would have had.
type tree struct {
	delim   string
	found   *keys.Mistakes
	entries []keys.Entry
}

// walk reads v, which the application knows by key.
func (t *tree) walk(path []string, key string, v reflect.Value) {
	at, raw := keys.Origin{Place: "koanf " + key}, syntax.Entry{Path: path}
	plain := true
	switch v = indirect(v); v.Kind() {
	case reflect.Invalid:
		raw.Empty = true
	case reflect.Map:
		children := map[string]reflect.Value{}
		for name, child := range v.Seq2() {
			children[fmt.Sprint(name)] = child
		}
		for _, name := range slices.Sorted(maps.Keys(children)) {
			t.walk(slices.Concat(path, dotted(name)), key+t.delim+name, children[name])
		}
		if raw.Empty = true; len(children) > 0 {
			return
		}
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
		t.found.Add(at, "a %v is no value of a parameter; give a string, a number, a bool or a list of them", v.Type())
		return
	}
	t.entries = appendEntry(t.entries, raw, at, t.found)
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
