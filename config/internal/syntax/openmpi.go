package syntax

import (
	"regexp"
	"strings"
)

var (
	firstWord = regexp.MustCompile(`^[\w.-]*`)
	mcaOption = regexp.MustCompile(`(?:^|\s)--?mca\s+([\w.-]+)\s+("[^"]*"|'[^']*'|\S+)`)
)

// ParseOpenMPI is [Parse] for one of Open MPI's files, in which mpirun's
// "--mca key value" may stand too. Lines that are not wanted are not ours to
// judge, however they are written.
func ParseOpenMPI(data []byte, wanted func(top string) bool) ([]Entry, []Fault) {
	text, faults := textOf(data)
	if faults != nil {
		return nil, faults
	}
	r := &reader{wanted: wanted}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "-") {
			for _, m := range mcaOption.FindAllStringSubmatch(mcaComment.ReplaceAllString(line, ""), -1) {
				r.readMCALine(i+1, m[1]+"="+m[2])
			}
		} else if top, _, _ := strings.Cut(firstWord.FindString(line), "."); wanted(top) {
			r.readMCALine(i+1, line)
		}
	}
	return r.entries, r.faults
}
