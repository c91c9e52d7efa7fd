package child

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// maxScript is how much of a script is looked at.
const maxScript = 1 << 20

// A script is a file that begins with "#!".
type script struct {
	interpreter, option string
	text                string
}

// head returns up to n bytes from the start of f.
func head(f io.ReaderAt, n int64) string {
	text, _ := io.ReadAll(io.NewSectionReader(f, 0, n)) // exec reports a file that cannot be read
	return string(text)
}

// readScript splits the first line as the kernel does: only spaces and tabs separate,
// and all that follows the interpreter is one argument.
func readScript(f io.ReaderAt) (s script, ok bool) {
	if head(f, 2) != "#!" {
		return s, false
	}
	const blanks = " \t"
	s.text = head(f, maxScript)
	line, _, _ := strings.Cut(strings.TrimPrefix(s.text, "#!"), "\n")
	s.interpreter = strings.Trim(line, blanks)
	if i := strings.IndexAny(s.interpreter, blanks); i >= 0 {
		s.interpreter, s.option = s.interpreter[:i], strings.TrimLeft(s.interpreter[i:], blanks)
	}
	return s, true
}

// args returns the interpreter's command line, such that more options can follow.
func (s script) args() []string {
	if strings.Trim(s.option, "-") == "" {
		return []string{s.interpreter}
	}
	return []string{s.interpreter, s.option}
}

// canBeSourced reports whether s does the same under "SHELL -c '. FILE' NAME", which
// sets $0. One that reads BASH_SOURCE may take itself for a library, and do nothing.
func (s script) canBeSourced() bool {
	shell := filepath.Base(s.interpreter)
	if shell == "env" {
		shell = s.option
	}
	return slices.Contains([]string{"sh", "ash", "bash", "dash"}, shell) && !strings.Contains(s.text, "BASH_SOURCE")
}

func (s script) hasCRLF() bool { return strings.HasSuffix(s.interpreter+s.option, "\r") }
