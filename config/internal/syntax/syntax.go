// Package syntax reads YAML, TOML, JSON and MCA files into keys, the text of
// their values and their lines. It stays below each format's decoder, which
// would lose the lines and turn 0600 into 384.
package syntax

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/jsonc"
)

// The limits on a file. All but the first two count only the keys that are wanted.
const (
	MaxSize          = 1 << 20
	maxTagDirectives = 256 // bytes
	MaxKeyLength     = 256
	maxDepth         = 16
	maxValues        = 20_000 // an alias counts each time it is used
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
	r := newReader(data, wanted)
	formatOf(name, r.text)(r)
	return r.entries, r.faults
}

var (
	firstStatement = regexp.MustCompile(`(?m)^[ \t]*[^#;\s].*`)
	tableHeader    = regexp.MustCompile(`(?m)^[ \t]*\[|^[^#=\n]+=[ \t]*\{`)
	yamlStatement  = regexp.MustCompile(`^(---|%YAML|[^=]*:(\s|$))`)
	// These would pass for keys of the application's, and be left alone.
	mistypedKey = regexp.MustCompile(`(?i)^(mpool[=:].|[“‘](mpool|pools)|[^.]*[` + invisible + `])`)
)

func formatOf(name, text string) func(*reader) {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml":
		return (*reader).readYAML
	case ".toml":
		return (*reader).readTOML
	case ".json", ".jsonc":
		return (*reader).readJSON
	}
	switch first := strings.TrimSpace(firstStatement.FindString(text)); {
	case strings.HasPrefix(first, "{"), strings.HasPrefix(strings.TrimSpace(string(jsonc.ToJSON([]byte(text)))), "{"):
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
	text          string
	wanted        func(top string) bool
	entries       []Entry
	faults        []Fault
	values, bytes int  // spent so far
	offset, lines int  // how far lineAt has counted
	stopped       bool // a limit was passed
}

// lineAt returns the line of an offset. Offsets ascend, so the text is counted once.
func (r *reader) lineAt(offset int) int {
	offset = max(r.offset, min(offset, len(r.text)-1))
	r.lines += strings.Count(r.text[r.offset:offset], "\n")
	r.offset = offset
	return r.lines + 1
}

func (r *reader) fault(line int, format string, args ...any) {
	if !r.stopped {
		r.faults = append(r.faults, Fault{line, fmt.Sprintf(format, args...)})
	}
}

func (r *reader) stop(line int, format string, args ...any) {
	r.fault(line, format, args...)
	r.stopped = true
}

// spend counts values and their bytes against the limits, and reports whether to go on.
func (r *reader) spend(line, values, bytes int) bool {
	r.values += values
	r.bytes += bytes
	if r.values > maxValues || r.bytes > 2*MaxSize {
		r.stop(line, "the pools have more than %d values or 2 MiB of text, counting each use of an alias", maxValues)
	}
	return !r.stopped
}

// descend returns the path of a key inside path, and whether to read its value.
// It refuses a long key at once, since each entry below would repeat it.
func (r *reader) descend(path []string, key string, line int) ([]string, bool) {
	words := strings.SplitN(key, ".", maxDepth+1)
	for i := range words {
		words[i] = strings.TrimSpace(words[i])
	}
	switch ours := len(path) > 0 || r.wanted(words[0]); {
	case ours && !r.spend(line, 1, len(key)):
	case ours && strings.ContainsAny(key, invisible), !ours && mistypedKey.MatchString(key):
		r.fault(line, "%.80q is not a key%s", key, cause(key))
	case !ours:
	case len(path)+len(words) > maxDepth:
		r.stop(line, "keys are nested more than %d deep", maxDepth)
	case len(strings.Join(append(slices.Clip(path), key), ".")) > MaxKeyLength:
		r.fault(line, "%.80q makes a key of more than %d bytes", key, MaxKeyLength)
	default:
		return slices.Concat(path, words), true
	}
	return nil, false
}

func (r *reader) emit(e Entry, text string) {
	if e.Text = text; strings.ContainsAny(text, invisible) {
		r.fault(e.Line, "%s: %.80q cannot be read%s", e.Key(), text, cause(text))
		return
	}
	r.entries = append(r.entries, e)
}
