package syntax

import (
	"errors"
	"regexp"
	"strings"
)

var (
	mcaKey     = regexp.MustCompile(`^[\pL\pM\pN_.-]+$`)
	mcaComment = regexp.MustCompile(`(^|\s)(#|;|//).*`)
)

// readMCA reads "key = value" lines.
func (r *reader) readMCA(text string) {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		// Open MPI's tuning files also hold options of mpirun, such as "-x NAME".
		if line == "" || strings.IndexAny(line, "#;") == 0 || strings.HasPrefix(line, "//") || strings.HasPrefix(line, "-x ") {
			continue
		}
		r.readMCALine(i+1, line)
	}
}

func (r *reader) readMCALine(number int, line string) {
	key, value, ok := strings.Cut(strings.TrimPrefix(line, "export "), "=")
	if key = Unquote(key); !ok || !mcaKey.MatchString(key) {
		r.fault(number, "%.80q is not of the form key = value", line)
		return
	}
	path, ok := r.descend(nil, key, number)
	if !ok {
		return
	}
	value, err := mcaValue(value)
	if err != nil {
		r.fault(number, "%.80s: %v", key, err)
		return
	}
	r.emit(Entry{Path: path, Text: value, Line: number})
}

// mcaValue removes quotes and a comment. In a bare value a comment needs a space
// before it, so that a path may contain "#".
func mcaValue(s string) (string, error) {
	s = strings.TrimSpace(s)
	for _, q := range quotes {
		rest, ok := strings.CutPrefix(s, q[0])
		if !ok {
			continue
		}
		inside, after, closed := strings.Cut(rest, q[1])
		switch after = strings.TrimSpace(mcaComment.ReplaceAllString(after, "")); {
		case !closed:
			return "", errors.New("the closing quote is missing")
		case after == "":
			return inside, nil
		case after[0] != ',': // "a", "b" is a list
			return "", errors.New("there is text after the closing quote")
		}
	}
	return strings.TrimSpace(mcaComment.ReplaceAllString(s, "")), nil
}
