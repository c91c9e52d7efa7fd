// Package display writes for a person at a terminal, and plainly for a pipe.
package display

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Line returns s with everything that a terminal would act on, rather than show,
// spelt as a Go escape. File names and config values go through it.
func Line(s string) string {
	quoted := strconv.QuoteToGraphic(s)
	return unescapeQuotes.Replace(quoted[1 : len(quoted)-1])
}

var unescapeQuotes = strings.NewReplacer(`\\`, `\`, `\"`, `"`)

// JSON escapes what package json leaves for a terminal to act on, such as the controls from U+007F.
func JSON(text []byte) []byte {
	escaped := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if r < '\x7f' || strconv.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// Message is [Line] for text of several lines. It indents all but the first, so
// that none passes for a message of its own.
func Message(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Line(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n  ")
}
