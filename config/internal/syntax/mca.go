package syntax

import (
	"regexp"
	"strings"
)

var (
	mcaKey     = regexp.MustCompile(`^[\pL\pM\pN_.-]+$`)
	mcaComment = regexp.MustCompile(`(^|\s)(#|;|//).*`) // the space lets a bare path contain "#"
	mcaOption  = regexp.MustCompile(`(?:^|\s)--?mca\s+([\w.-]+)\s+("[^"]*"|'[^']*'|\S+)`)
	firstWord  = regexp.MustCompile(`^[\w` + invisible + `-]*`)
)

// ParseOpenMPI is [Parse] for one of Open MPI's files, in which mpirun's
// "--mca key value" may stand too. Lines that are not wanted are not ours to
// judge, however they are written.
func ParseOpenMPI(data []byte, wanted func(top string) bool) ([]Entry, []Fault) {
	r := newReader(data, wanted)
	for i, line := range strings.Split(r.text, "\n") {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "-") {
			for _, m := range mcaOption.FindAllStringSubmatch(mcaComment.ReplaceAllString(line, ""), -1) {
				r.readMCALine(i+1, m[1]+"="+m[2])
			}
		} else if wanted(strings.Trim(firstWord.FindString(line), invisible)) {
			r.readMCALine(i+1, line)
		}
	}
	return r.entries, r.faults
}

// readMCA reads "key = value" lines.
func (r *reader) readMCA() {
	for i, line := range strings.Split(r.text, "\n") {
		// Open MPI's tuning files also hold options of mpirun, such as "-x NAME".
		if line = strings.TrimSpace(line); mcaComment.ReplaceAllString(line, "") != "" && !strings.HasPrefix(line, "-x ") {
			r.readMCALine(i+1, line)
		}
	}
}

func (r *reader) readMCALine(number int, line string) {
	key, value, ok := strings.Cut(strings.TrimPrefix(line, "export "), "=")
	key, value = Unquote(key), strings.TrimSpace(value)
	if !ok || !mcaKey.MatchString(key) {
		r.fault(number, "%.80q is not of the form key = value%s", line, cause(key))
		return
	}
	first := quoted.FindString(value)
	rest := strings.TrimSpace(mcaComment.ReplaceAllString(value[len(first):], ""))
	switch path, ok := r.descend(nil, key, number); {
	case !ok:
	case first == "" && strings.IndexAny(value, `"'“‘`) == 0:
		r.fault(number, "%s: the closing quote is missing", key)
	case first != "" && rest != "" && rest[0] != ',': // "a", "b" is a list
		r.fault(number, "%s: there is text after the closing quote%s", key, cause(rest))
	default:
		r.emit(Entry{Path: path, Line: number}, Unquote(first+rest))
	}
}
