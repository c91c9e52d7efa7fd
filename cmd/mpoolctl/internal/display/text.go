// Package display writes for a person at a terminal, and plainly for a pipe.
package display

import (
	"strconv"
	"strings"
)

// Line returns s with everything that a terminal would act on, rather than show,
// spelt as a Go escape. File names and config values go through it.
func Line(s string) string {
	quoted := strconv.QuoteToGraphic(s)
	return unescapeQuotes.Replace(quoted[1 : len(quoted)-1])
}

var unescapeQuotes = strings.NewReplacer(`\\`, `\`, `\"`, `"`)

// Message is [Line] for text of several lines. It indents all but the first, so
// that none passes for a message of its own.
func Message(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Line(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n  ")
}
