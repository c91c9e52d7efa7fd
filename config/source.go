package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/keys"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/internal/sys/stdio"
)

// A Source is a place that [Load] reads. The zero Source is empty.
type Source struct {
	layers []layer
}

type layer struct {
	rank rank
	read func(*keys.Mistakes) []keys.Entry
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
// Without one of the first three's extensions, its contents decide which.
// Top-level keys other than mpool, mpool_* and pools are left alone.
func File(path string) Source {
	return Source{[]layer{{rankFile, func(found *keys.Mistakes) []keys.Entry {
		return readFile(path, keys.Origin{Place: "File"}, found)
	}}}}
}

// Env reads the MPOOL_* variables, and the file that MPOOL_CONFIG names. An
// empty variable counts as unset.
func Env() Source {
	return Source{[]layer{{rankEnv, readEnv}, {rankFileFromEnv, func(found *keys.Mistakes) []keys.Entry {
		path := syntax.Unquote(os.Getenv(fileVariable))
		if path == "" {
			return nil
		}
		return readFile(path, keys.Origin{Place: "environment " + fileVariable}, found)
	}}}}
}

// Set gives one value, as --mca does. The key is flat (mpool_sm_size) or dotted
// (mpool.sm.size, pools.frames.sm.size).
func Set(key, value string) Source {
	return Source{[]layer{{rankSet, func(found *keys.Mistakes) []keys.Entry {
		at := keys.Origin{Place: "Set " + key}
		raw := syntax.Entry{Path: strings.Split(strings.TrimSpace(key), "."), Text: value}
		if strings.HasPrefix(spelling.Fold(raw.Path[0]), "pools_") {
			raw.Path[0] = "mpool_" + raw.Path[0]
		}
		if !keys.Ours(raw.Path[0]) {
			found.Add(at, "a key begins with mpool or pools, as in mpool_sm_size")
			return nil
		}
		return appendEntry(nil, raw, at, found)
	}}}}
}

func readEnv(found *keys.Mistakes) []keys.Entry {
	var entries []keys.Entry
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(pair, "=")
		upper := strings.ToUpper(name)
		if upper != "MPOOL" && !strings.HasPrefix(upper, "MPOOL_") || upper == fileVariable || strings.TrimSpace(value) == "" {
			continue
		}
		// Docker's --env-file passes quotes and carriage returns on.
		raw := syntax.Entry{Path: []string{name}, Text: syntax.Unquote(value)}
		entries = appendEntry(entries, raw, keys.Origin{Place: "environment " + name}, found)
	}
	for i := range entries {
		entries[i].Ambient = true
	}
	return entries
}

func readFile(path string, namedBy keys.Origin, found *keys.Mistakes) []keys.Entry {
	return readFileWith(path, namedBy, found, func(data []byte) ([]syntax.Entry, []syntax.Fault) {
		return syntax.Parse(path, data, keys.Ours)
	})
}

func readFileWith(path string, namedBy keys.Origin, found *keys.Mistakes, parse func([]byte) ([]syntax.Entry, []syntax.Fault)) []keys.Entry {
	data, err := readAtMost(path, syntax.MaxSize+1)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		found.Add(namedBy, "cannot read %q: %w", path, err)
		return nil
	}
	raws, faults := parse(data)
	for _, f := range faults {
		found.Add(keys.Origin{Place: path, Line: f.Line}, "%s", f.Message)
	}
	var entries []keys.Entry
	for _, raw := range raws {
		entries = appendEntry(entries, raw, keys.Origin{Place: path, Line: raw.Line}, found)
	}
	return entries
}

func readAtMost(path string, limit int64) ([]byte, error) {
	f, err := stdio.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit))
	return data, errors.Join(err, f.Close())
}

func appendEntry(entries []keys.Entry, raw syntax.Entry, at keys.Origin, found *keys.Mistakes) []keys.Entry {
	if len(raw.Key()) > syntax.MaxKeyLength || slices.Contains(raw.Path, "") {
		found.Add(at, "%.80q is not a key: it has an empty word, or more than %d bytes", raw.Key(), syntax.MaxKeyLength)
		return entries
	}
	e, err := keys.NewEntry(raw.Path, keys.Value{Text: raw.Text, Array: raw.Array, Empty: raw.Empty}, at)
	if err != nil {
		found.Add(at, "%w", err)
		return entries
	}
	return append(entries, e)
}
