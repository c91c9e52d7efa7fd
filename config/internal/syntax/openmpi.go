package syntax

import (
	"regexp"
	"strings"
)

const optionValue = `("[^"]*"|'[^']*'|\S+)`

var (
	// option matches "--mca key value", "-x name=value" or one other word.
	option         = regexp.MustCompile(`^(?:--?mca\s+([\w.-]+)\s+` + optionValue + `|--?x\s+[\w.-]+\s*=\s*` + optionValue + `|\S+)`)
	firstWord      = regexp.MustCompile(`^[\w` + invisible + `-]*`)
	lineComment    = regexp.MustCompile(`^(#|;|//)`)
	valueOrComment = regexp.MustCompile(`=|#|//|/\*`)
	afterValue     = regexp.MustCompile(mcaComment.String() + `|\s/\*.*`)
)

// ParseOpenMPI is [Parse] for one of Open MPI's files, in which mpirun's
// "--mca key value" and /* */ comments may stand too. Lines that are not wanted
// are not ours to judge, however they are written.
func ParseOpenMPI(data []byte, wanted func(top string) bool) ([]Entry, []Fault) {
	r := newReader(data, wanted)
	commented := false
	for i, line := range strings.Split(r.text, "\n") {
		for line != "" {
			if commented {
				var closed bool
				_, line, closed = strings.Cut(line, "*/")
				commented = !closed
			} else if line = strings.TrimSpace(line); strings.HasPrefix(line, "-") {
				line, commented = r.readOptions(i+1, line)
			} else {
				line, commented = r.readSetting(i+1, line)
			}
		}
	}
	return r.entries, r.faults
}

// readSetting reads "key = value". If the line opens a comment, it returns what
// follows the "/*". To Open MPI, one after the "=" opens none.
func (r *reader) readSetting(number int, line string) (rest string, commented bool) {
	if at := valueOrComment.FindStringIndex(line); at != nil && line[at[0]:at[1]] == "/*" {
		line, rest, commented = line[:at[0]], line[at[1]:], true
	}
	if r.wanted(strings.Trim(firstWord.FindString(line), invisible)) {
		r.readMCALine(number, line, afterValue)
	}
	return rest, commented
}

// readOptions is readSetting for a line of mpirun's options.
func (r *reader) readOptions(number int, line string) (rest string, commented bool) {
	for line != "" && !lineComment.MatchString(line) {
		if rest, commented = strings.CutPrefix(line, "/*"); commented {
			return rest, true
		}
		m := option.FindStringSubmatch(line)
		if m[1] != "" {
			r.readMCALine(number, m[1]+"="+m[2], afterValue)
		}
		line = strings.TrimSpace(line[len(m[0]):])
	}
	return "", false
}
