package syntax

import (
	"regexp"
	"strings"
)

var (
	mcaKey     = regexp.MustCompile(`^[\pL\pM\pN_.-]+$`)
	mcaComment = regexp.MustCompile(`(^|\s)(#|;|//).*`) // the space lets a bare path contain "#"
)

// readMCA reads "key = value" lines.
func (r *reader) readMCA() {
	for i, line := range strings.Split(r.text, "\n") {
		// Open MPI's tuning files also hold options of mpirun, such as "-x NAME".
		if line = strings.TrimSpace(line); mcaComment.ReplaceAllString(line, "") != "" && !strings.HasPrefix(line, "-x ") {
			r.readMCALine(i+1, line, mcaComment)
		}
	}
}

func (r *reader) readMCALine(number int, line string, comment *regexp.Regexp) {
	key, value, ok := strings.Cut(strings.TrimPrefix(line, "export "), "=")
	key, value = Unquote(key), strings.TrimSpace(value)
	if !ok || !mcaKey.MatchString(key) {
		r.fault(number, "%.80q is not of the form key = value%s", line, cause(key))
		return
	}
	first := quoted.FindString(value)
	rest := strings.TrimSpace(comment.ReplaceAllString(value[len(first):], ""))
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
