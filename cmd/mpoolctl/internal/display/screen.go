package display

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// The alternate screen, no cursor and no wrapping of long lines; and their undoing.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// Terminal returns w if it is a terminal that can move its cursor, or else nil.
func Terminal(w io.Writer) *os.File {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return file
	}
	return nil
}

// Screen is a whole terminal, taken over until Close.
type Screen struct {
	in, out *os.File
	before  *term.State // nil if in is no terminal

	// Quit is closed when the user types q or Ctrl-C.
	Quit chan struct{}
}

// OpenScreen draws on the terminal out, and takes keys from in if that is one too.
func OpenScreen(in, out *os.File) (s *Screen, err error) {
	s = &Screen{in: in, out: out, Quit: make(chan struct{})}
	if term.IsTerminal(int(in.Fd())) {
		if s.before, err = term.MakeRaw(int(in.Fd())); err != nil {
			return nil, err
		}
		go s.readKeys()
	}
	if _, err := out.WriteString(enterScreen); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Screen) readKeys() {
	defer close(s.Quit)
	for key := make([]byte, 1); !strings.ContainsAny(string(key), "qQ\x03"); {
		if _, err := s.in.Read(key); err != nil {
			return
		}
	}
}

// Size is 80 by 24 for a terminal that does not say.
func (s *Screen) Size() (width, height int) {
	width, height, _ = term.GetSize(int(s.out.Fd()))
	return cmp.Or(width, 80), cmp.Or(height, 24)
}

// Draw replaces what is shown with as much of lines as fits.
func (s *Screen) Draw(lines []string) error {
	width, height := s.Size()
	rows := make([]string, height)
	for i, line := range lines[:min(len(lines), height)] {
		rows[i] = fmt.Sprintf("%.*s", width, line)
	}
	// Each row is erased first. Erasing afterwards would take the last character of a full line.
	const home, erase = "\x1b[H", "\x1b[K"
	_, err := s.out.WriteString(home + erase + strings.Join(rows, "\r\n"+erase))
	return err
}

// Close leaves the terminal as it was found.
func (s *Screen) Close() error {
	_, err := s.out.WriteString(leaveScreen)
	if s.before != nil {
		err = errors.Join(err, term.Restore(int(s.in.Fd()), s.before))
	}
	return err
}
