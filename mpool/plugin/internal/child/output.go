// Package child runs one process of a plugin, from checking its executable to
// removing what it leaves behind.
package child

import (
	"bufio"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	maxLine   = 1024
	tailLines = 20
	tailBytes = 2048
)

// Output logs one of a plugin's streams, and remembers how it ended.
type Output struct {
	mu    sync.Mutex
	lines []string
	cause string // the first line of a Go crash, which its stacks push out of the tail
}

// Copy reads r to its end. A line longer than maxLine counts as several.
func (o *Output) Copy(r io.Reader, logger *slog.Logger) {
	for lines := bufio.NewReaderSize(r, maxLine); ; {
		raw, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		o.add(raw, logger)
	}
}

func (o *Output) add(raw []byte, logger *slog.Logger) {
	for part := range slices.Chunk(raw, maxLine) {
		if line := Printable(string(part)); line != "" {
			o.keep(line)
			logger.Info(line)
		}
	}
}

func (o *Output) keep(line string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines = append(o.lines, line)
	for len(o.lines) > tailLines || len(o.lines) > 1 && len(strings.Join(o.lines, "")) > tailBytes {
		if first := o.lines[0]; strings.HasPrefix(first, "panic: ") || strings.HasPrefix(first, "fatal error: ") {
			o.cause = first
		}
		o.lines = o.lines[1:]
	}
}

// Tail returns the last lines as the end of a message, or "" if there are none.
func (o *Output) Tail(stream string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := o.lines
	if o.cause != "" {
		lines = append([]string{o.cause, "..."}, lines...)
	}
	if len(lines) == 0 {
		return ""
	}
	return "; its " + stream + " ends:\n    " + strings.Join(lines, "\n    ")
}

// Printable shortens a plugin's text, and escapes what a terminal would act on.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range strings.TrimSpace(s) {
		switch {
		case b.Len() > tailBytes:
			return b.String() + "..."
		case r == '\t' || r == '\n':
			b.WriteByte(' ')
		case strconv.IsPrint(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
