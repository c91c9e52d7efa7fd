package child

import (
	"io"
	"path/filepath"
	"regexp"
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

var (
	// besideItself matches dirname "$0", ${0%/*} and "$0.bin".
	besideItself = regexp.MustCompile(`dirname\s+(--\s+)?"?\$\{?0|\$\{0%|\$\{?0\}?"?[._-]\w`)
	// asksIfSourced matches the ways in which a script takes itself for a library, and does nothing.
	asksIfSourced = regexp.MustCompile(`BASH_SOURCE|\(\s*return\b`)
)

// shouldBeSourced reports whether s needs its own name in $0, and works under
// "SHELL -c '. FILE' NAME", which gives it that. No other script gets the name: one that
// hands $0 to another interpreter would run whatever is at the path by then.
func (s script) shouldBeSourced() bool {
	shell := filepath.Base(s.interpreter)
	if shell == "env" {
		shell = s.option
	}
	return slices.Contains([]string{"sh", "ash", "bash", "dash"}, shell) && besideItself.MatchString(s.text) && !asksIfSourced.MatchString(s.text)
}

func (s script) hasCRLF() bool { return strings.HasSuffix(s.interpreter+s.option, "\r") }
