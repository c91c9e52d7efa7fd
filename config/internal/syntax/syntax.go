// Package syntax reads YAML, TOML, JSON and MCA files into keys, the text of
// their values and their lines. It stays below each format's decoder, which
// would lose the lines and turn 0600 into 384.
package syntax

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// The limits on a file. All but the first count only the keys that are wanted.
const (
	MaxSize      = 1 << 20
	MaxKeyLength = 256
	maxDepth     = 16
	maxValues    = 20_000 // an alias counts each time it is used
)

// An Entry is a key and its value.
type Entry struct {
	Path  []string // the key's words, whether they were nested or dotted
	Text  string   // an array's items are joined by commas
	Array bool
	Empty bool // null, or a table that may have nothing in it
	Line  int
}

// Key returns the dotted key.
func (e Entry) Key() string { return strings.Join(e.Path, ".") }

// A Fault is a mistake in a file. Line is 0 if it concerns the whole file.
type Fault struct {
	Line    int
	Message string
}

// Parse returns the entries under the top-level keys that are wanted.
func Parse(name string, data []byte, wanted func(top string) bool) ([]Entry, []Fault) {
	text, faults := textOf(data)
	if faults != nil {
		return nil, faults
	}
	if strings.HasPrefix(text, "```") {
		return nil, []Fault{{1, "the file begins with a Markdown code fence; remove the ``` lines"}}
	}
	r := &reader{wanted: wanted}
	for i := range len(text) {
		if text[i] == '\n' {
			r.newlines = append(r.newlines, i)
		}
	}
	formatOf(name, text)(r, text)
	return r.entries, r.faults
}

func textOf(data []byte) (string, []Fault) {
	if len(data) > MaxSize {
		return "", []Fault{{Message: "a config file may be at most 1 MiB"}}
	}
	text, err := decode(data)
	if err != nil {
		return "", []Fault{{Message: err.Error()}}
	}
	return text, nil
}

var (
	firstStatement = regexp.MustCompile(`(?m)^[ \t]*[^#;\s].*`)
	tableHeader    = regexp.MustCompile(`(?m)^[ \t]*\[|^[^#=\n]+=[ \t]*\{`)
	yamlStatement  = regexp.MustCompile(`^(---|%YAML|[^=]*:(\s|$))`)
)

func formatOf(name, text string) func(*reader, string) {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml":
		return (*reader).readYAML
	case ".toml":
		return (*reader).readTOML
	case ".json":
		return (*reader).readJSON
	}
	switch first := strings.TrimSpace(firstStatement.FindString(text)); {
	case strings.HasPrefix(first, "{"):
		return (*reader).readJSON
	case yamlStatement.MatchString(first):
		return (*reader).readYAML
	case tableHeader.MatchString(text):
		return (*reader).readTOML
	}
	return (*reader).readMCA
}

// A reader collects what one file holds, and enforces the limits.
type reader struct {
	wanted   func(top string) bool
	newlines []int
	entries  []Entry
	faults   []Fault
	values   int
	bytes    int
	stopped  bool // a limit was passed
}

func (r *reader) lineAt(offset int) int { return 1 + sort.SearchInts(r.newlines, offset) }

func (r *reader) fault(line int, format string, args ...any) {
	if !r.stopped {
		r.faults = append(r.faults, Fault{line, fmt.Sprintf(format, args...)})
	}
}

func (r *reader) stop(line int, format string, args ...any) {
	r.fault(line, format, args...)
	r.stopped = true
}

// spend counts a value of size bytes against the limits, and reports whether to go on.
func (r *reader) spend(line, size int) bool {
	r.values++
	r.bytes += size
	if r.values > maxValues || r.bytes > 2*MaxSize {
		r.stop(line, "the pools have more than %d values or 2 MiB of text, counting each use of an alias", maxValues)
	}
	return !r.stopped
}

// descend returns the path of a key inside path, and whether to read its value.
func (r *reader) descend(path []string, key string, line int) ([]string, bool) {
	words := strings.SplitN(key, ".", maxDepth+1)
	for i := range words {
		words[i] = strings.TrimSpace(words[i])
	}
	if len(path) == 0 && !r.wanted(words[0]) {
		// "mpool=sm" in YAML, say, would pass for a key of the application's.
		if fields := strings.FieldsFunc(words[0], isSeparator); len(fields) > 1 && fields[0] == "mpool" {
			r.fault(line, "%.80q is not a key", key)
		}
		return nil, false
	}
	if len(path)+len(words) > maxDepth {
		r.stop(line, "keys are nested more than %d deep", maxDepth)
	}
	return slices.Concat(path, words), r.spend(line, len(key))
}

func isSeparator(r rune) bool { return r == '=' || r == ':' }

func (r *reader) emit(e Entry) {
	if strings.ContainsRune(e.Text, utf8.RuneError) {
		r.fault(e.Line, "the value of %.80s is not UTF-8; save the file as UTF-8", e.Key())
		return
	}
	r.entries = append(r.entries, e)
}

func (r *reader) nestedArray(path []string, line int) {
	r.fault(line, "%.80s: an array may hold only plain values", strings.Join(path, "."))
}
