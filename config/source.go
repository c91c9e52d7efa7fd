package config

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/internal/sys/stdio"
)

// A Source is a place that [Load] reads. The zero Source is empty.
type Source struct {
	layers []layer
}

type layer struct {
	rank rank
	read func(*reader)
}

// A rank is a place in MCA's order of precedence, lowest first.
type rank int

const (
	rankOpenMPIFile rank = iota
	rankFile
	rankFileFromEnv
	rankOpenMPIEnv
	rankEnv
	rankFlags
	rankSet
)

const fileVariable = "MPOOL_CONFIG"

// File reads a YAML, TOML, JSON or MCA "key = value" file, which must exist.
// Unless its name ends in .yaml, .yml, .toml, .json or .jsonc, its contents decide which.
// Top-level keys other than mpool, mpool_* and pools are left alone.
func File(path string) Source {
	return Source{[]layer{{rankFile, func(r *reader) { r.readFile(path, Origin{Place: "File"}) }}}}
}

// Env reads the MPOOL_* variables, and the file that MPOOL_CONFIG names. An
// empty variable counts as unset.
func Env() Source {
	return Source{[]layer{{rankEnv, (*reader).readEnv}, {rankFileFromEnv, func(r *reader) {
		if path := syntax.Unquote(os.Getenv(fileVariable)); path != "" {
			r.readFile(path, Origin{Place: "environment " + fileVariable})
		}
	}}}}
}

// Flags reads the command-line flags that the user gave, by their names without
// the leading dashes: mpool-sm-size, mpool.sm.size or pools.frames.sm.size.
// Other names are the application's. Flags win over all but [Set], so leave out
// those that only have their default. Package pflags does this for a pflag set.
func Flags(given map[string]string) Source {
	return Source{[]layer{{rankFlags, func(r *reader) {
		for _, name := range slices.Sorted(maps.Keys(given)) {
			if path := dotted(name); ours(path[0]) && name != "pools" {
				r.add(syntax.Entry{Path: path, Text: given[name]}, key{origin: Origin{Place: "flag --" + name}, ambient: true})
			}
		}
	}}}}
}

// Set gives one value, as --mca does. The name is flat (mpool_sm_size) or dotted
// (mpool.sm.size, pools.frames.sm.size).
func Set(name, value string) Source {
	return Source{[]layer{{rankSet, func(r *reader) {
		at, path := Origin{Place: "Set " + name}, dotted(strings.TrimSpace(name))
		if strings.HasPrefix(spelling.Fold(path[0]), "pools_") {
			path[0] = "mpool_" + path[0]
		}
		if ours(path[0]) {
			r.add(syntax.Entry{Path: path, Text: value}, key{origin: at})
		} else {
			r.found.Add(at, "a key begins with mpool or pools, as in mpool_sm_size")
		}
	}}}}
}

func dotted(name string) []string { return strings.Split(name, ".") }

// A reader collects what one layer holds.
type reader struct {
	entries []entry
	skipped []Key
	found   Mistakes
}

type entry struct {
	key
	text string // an array's items are joined by commas
}

// add takes the origin of raw from k.
func (r *reader) add(raw syntax.Entry, k key) {
	if k.written, k.empty, k.array = raw.Key(), raw.Empty, raw.Array; len(k.written) > syntax.MaxKeyLength || slices.Contains(raw.Path, "") {
		r.found.Add(k.origin, "%.80q is not a key: it has an empty word, or more than %d bytes", k.written, syntax.MaxKeyLength)
	} else if err := k.parse(raw.Path, raw.Text); err != nil {
		r.found.Add(k.origin, "%w", err)
	} else {
		r.entries = append(r.entries, entry{k, raw.Text})
	}
}

// findConflicts reports keys that are set twice, in whichever spellings.
func (r *reader) findConflicts() {
	seen := map[string]entry{}
	for _, e := range r.entries {
		if e.empty {
			continue
		}
		flat := spelling.Fold(e.path())
		first, again := seen[flat]
		// pools.a.sm.size and pools.a_sm.size have only their flat form in common.
		distinct := first.scope == namedPool && e.scope == namedPool && first.address != e.address
		if again && !distinct && first.text != e.text {
			r.found.Add(e.origin, "%s is %.80q here but %.80q at %v; keep one", e.written, e.text, first.text, first.origin)
		}
		seen[flat] = e
	}
}

// serviceVariable matches what Kubernetes sets for each Service, such as one called mpool-sm.
var serviceVariable = regexp.MustCompile(`^\w+_(SERVICE_HOST=|SERVICE_PORT[=_]|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)[=_])`)

func (r *reader) readEnv() {
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(pair, "=")
		upper := strings.ToUpper(name)
		if upper != "MPOOL" && !strings.HasPrefix(upper, "MPOOL_") || upper == fileVariable || strings.TrimSpace(value) == "" {
			continue
		}
		// Docker's --env-file passes quotes and carriage returns on.
		r.add(syntax.Entry{Path: []string{name}, Text: syntax.Unquote(value)},
			key{origin: Origin{Place: "environment " + name}, ambient: true, injected: serviceVariable.MatchString(pair)})
	}
}

func (r *reader) readFile(path string, namedBy Origin) {
	seen := map[string]bool{}
	wanted := func(top string) bool {
		if !ours(top) && !seen[top] {
			seen[top] = true
			r.skipped = append(r.skipped, Key{Name: spelling.Fold(top), Origin: Origin{Place: path}})
		}
		return ours(top)
	}
	raws, faults := syntax.Parse(path, r.contents(path, namedBy), wanted)
	r.addFaults(path, faults)
	for _, raw := range raws {
		r.add(raw, key{origin: Origin{Place: path, Line: raw.Line}})
	}
}

func (r *reader) addFaults(path string, faults []syntax.Fault) {
	for _, f := range faults {
		r.found.Add(Origin{Place: path, Line: f.Line}, "%s", f.Message)
	}
}

// contents returns enough of a file to tell that it is too long, or nil after a mistake.
func (r *reader) contents(path string, namedBy Origin) (data []byte) {
	_ = stdio.Reserve() // as in stdio.ReadFile, which has no limit
	f, err := os.Open(path)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(f, syntax.MaxSize+1))
		if err = errors.Join(err, f.Close()); err == nil {
			return data
		}
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	r.found.Add(namedBy, "cannot read %q: %w", path, err)
	return nil
}
