package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/registry"
)

var record = testenv.RecordFlag()

func TestReleasedNamesAreKept(t *testing.T) {
	now := slices.Concat(commandNames(rootCommand()), parameterNames(t))
	for command, output := range map[string]any{
		"info": infoJSON{}, "ls": []segmentJSON{}, "peers": []peerJSON{}, "check": checkJSON{}, "top": topJSON{}, "gc,rm": []removalJSON{},
		"queues": []queueJSON{}, "queues-change": queueChangeJSON{}, "names": []nameJSON{}, "names-change": nameChangeJSON{},
	} {
		now = append(now, fieldNames("json "+command+" ", reflect.TypeOf(output))...)
	}
	testenv.Baseline{Path: "testdata/released.txt", Changelog: "../../CHANGELOG.md", Name: nameInChangelog}.Check(t, now, *record)
}

// nameInChangelog returns a line's subject: "mpoolctl ls", "mpoolctl ls --json",
// a parameter such as "sm.size", or the name of a JSON field.
func nameInChangelog(line string) string {
	words := strings.Fields(line)
	switch words[0] {
	case "command":
		return strings.Join(words[1:], " ")
	case "flag":
		flag := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "--") })
		return strings.Join(words[1:flag+1], " ")
	case "json":
		field := words[2][strings.LastIndex(words[2], ".")+1:]
		field, _, _ = strings.Cut(field, ",")
		return strings.TrimRight(field, "[]")
	}
	return words[1]
}

func commandNames(cmd *cobra.Command) []string {
	if cmd.Hidden {
		return nil
	}
	names := []string{"command " + cmd.CommandPath()}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		names = append(names, strings.TrimSpace(fmt.Sprintf("flag %s --%s %s %q %s", cmd.CommandPath(), f.Name, f.Value.Type(), f.DefValue, f.Shorthand)))
	})
	for _, sub := range cmd.Commands() {
		names = append(names, commandNames(sub)...)
	}
	return names
}

func parameterNames(t *testing.T) (names []string) {
	plugins := t.TempDir()
	for _, name := range []string{"file", "memfd"} {
		_, err := testenv.BuildPlugin(plugins, name)
		testenv.Must(t, err)
	}
	cfg, err := config.Load(config.Set("mpool.plugin.path", plugins))
	testenv.Must(t, err)
	d, err := registry.Describe(cfg, "")
	testenv.Must(t, err)
	for _, s := range d.Values.Settings() {
		names = append(names, fmt.Sprintf("parameter %s %v %q", s.Name, s.Type, s.Default))
		if s.PerPool {
			names = append(names, "parameter "+s.Name+" per pool")
		}
		if s.PoolSize {
			names = append(names, "parameter "+s.Name+" follows size")
		}
		for _, choice := range s.Choices {
			names = append(names, fmt.Sprintf("parameter %s choice %s", s.Name, choice))
		}
	}
	return names
}

// fieldNames returns the path and the kind of each value that t has in JSON.
func fieldNames(path string, t reflect.Type) (names []string) {
	switch t.Kind() {
	case reflect.Pointer:
		return fieldNames(path, t.Elem())
	case reflect.Slice, reflect.Map:
		return fieldNames(path+"[]", t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if tag := field.Tag.Get("json"); field.Anonymous && tag == "" {
				names = append(names, fieldNames(path, field.Type)...)
			} else if field.IsExported() {
				names = append(names, fieldNames(path+"."+tag, field.Type)...)
			}
		}
		return names
	}
	return []string{path + " " + t.Kind().String()}
}
