package syntax

import (
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// invisible holds what pasting from a web page or joining files leaves behind,
// and U+FFFD. Each would silently make another key or value than the one seen.
const invisible = "\u00a0\u200b\ufeff\x1a\ufffd"

var quoted = regexp.MustCompile(`^(?:"([^"]*)"|'([^']*)'|“([^”]*)”|‘([^’]*)’)`)

// newReader decodes a file. Bytes that are not UTF-8 become U+FFFD, which does
// no harm in a comment. If the file is refused, the reader has no text.
func newReader(data []byte, wanted func(top string) bool) *reader {
	r := &reader{wanted: wanted}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	switch {
	case len(data) > MaxSize:
		r.stop(0, "a config file may be at most 1 MiB")
	case err != nil || strings.Contains(text, "\x00"):
		r.stop(0, "the file is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8")
	case strings.HasPrefix(text, "```"):
		r.stop(1, "the file begins with a Markdown code fence; remove the ``` lines")
	default:
		r.text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	}
	return r
}

// cause names a character in s that is easy to overlook, to end a message with.
func cause(s string) string {
	for _, c := range s {
		switch {
		case c == '\ufffd':
			return "; it is not UTF-8, so save the file as UTF-8"
		case strings.ContainsRune(invisible, c):
			return fmt.Sprintf("; it has the invisible character %U, so delete that or type a plain space", c)
		case c == '“' || c == '‘':
			return "; it has curly quotes, so type straight ones"
		}
	}
	return ""
}

// syntaxError reports the error at which a format's parser stopped.
func (r *reader) syntaxError(line int, format string, args ...any) {
	lines := strings.Split(strings.TrimSuffix(r.text, "\n"), "\n")
	line = max(1, min(line, len(lines)))
	r.stop(line, "%s%s", fmt.Sprintf(format, args...), cause(lines[line-1]))
}

// Unquote removes the space around s, and one pair of quotes around all of it.
func Unquote(s string) string {
	s = strings.TrimSpace(s)
	if m := quoted.FindStringSubmatch(s); m != nil && m[0] == s {
		return strings.Join(m[1:], "")
	}
	return s
}
