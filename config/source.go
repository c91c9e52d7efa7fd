package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/spelling"
)

// A Source is a place that [Load] reads. The zero Source is empty.
type Source struct {
	layers []layer
}

type layer struct {
	rank rank
	read func(*mistakes) []entry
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
	return Source{[]layer{{rankFile, func(found *mistakes) []entry {
		return readFile(path, Origin{place: "File"}, found)
	}}}}
}

// Env reads the MPOOL_* variables, and the file that MPOOL_CONFIG names. An
// empty variable counts as unset.
func Env() Source {
	return Source{[]layer{{rankEnv, readEnv}, {rankFileFromEnv, func(found *mistakes) []entry {
		path := syntax.Unquote(os.Getenv(fileVariable))
		if path == "" {
			return nil
		}
		return readFile(path, Origin{place: "environment " + fileVariable}, found)
	}}}}
}

// Set gives one value, as --mca does. The key is flat (mpool_sm_size) or dotted
// (mpool.sm.size, pools.frames.sm.size).
func Set(key, value string) Source {
	return Source{[]layer{{rankSet, func(found *mistakes) []entry {
		at := Origin{place: "Set " + key}
		raw := syntax.Entry{Path: strings.Split(strings.TrimSpace(key), "."), Text: value}
		if strings.HasPrefix(spelling.Fold(raw.Path[0]), "pools_") {
			raw.Path[0] = "mpool_" + raw.Path[0]
		}
		if !ours(raw.Path[0]) {
			found.add(at, "a key begins with mpool or pools, as in mpool_sm_size")
			return nil
		}
		return appendEntry(nil, raw, at, found)
	}}}}
}

func readEnv(found *mistakes) []entry {
	var entries []entry
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(pair, "=")
		upper := strings.ToUpper(name)
		if upper != "MPOOL" && !strings.HasPrefix(upper, "MPOOL_") || upper == fileVariable || strings.TrimSpace(value) == "" {
			continue
		}
		// Docker's --env-file passes quotes and carriage returns on.
		raw := syntax.Entry{Path: []string{name}, Text: syntax.Unquote(value)}
		entries = appendEntry(entries, raw, Origin{place: "environment " + name}, found)
	}
	for i := range entries {
		entries[i].ambient = true
	}
	return entries
}

func readFile(path string, namedBy Origin, found *mistakes) []entry {
	data, err := readAtMost(path, syntax.MaxSize+1)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		found.add(namedBy, "cannot read %q: %w", path, err)
		return nil
	}
	raws, faults := syntax.Parse(path, data, ours)
	for _, f := range faults {
		found.add(Origin{path, f.Line}, "%s", f.Message)
	}
	var entries []entry
	for _, raw := range raws {
		entries = appendEntry(entries, raw, Origin{path, raw.Line}, found)
	}
	return entries
}

func readAtMost(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit))
	return data, errors.Join(err, f.Close())
}

func appendEntry(entries []entry, raw syntax.Entry, at Origin, found *mistakes) []entry {
	if len(raw.Key()) > syntax.MaxKeyLength || slices.Contains(raw.Path, "") {
		found.add(at, "%.80q is not a key: it has an empty word, or more than %d bytes", raw.Key(), syntax.MaxKeyLength)
		return entries
	}
	e, err := newEntry(raw, at)
	if err != nil {
		found.add(at, "%w", err)
		return entries
	}
	return append(entries, e)
}
