package param

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/mpool"
)

// A Mistake is one thing that is wrong with a configuration.
type Mistake struct {
	Origin Origin // zero if no one key is at fault
	Key    string // as it was written, if it is an unknown one
	// Param is the parameter at fault, or the one that a misspelt key was meant
	// for. It is "" if that cannot be told.
	Param string
	Err   error
	// Kind, if set, is one more error that the mistake matches.
	Kind error
}

// Error is one printable line. It leaves it to [Mistakes] to say mpool.ErrInvalid.
func (m Mistake) Error() string {
	text := printable(strings.TrimPrefix(m.Err.Error(), mpool.ErrInvalid.Error()+": "))
	if m.Origin == (Origin{}) {
		return text
	}
	return m.Origin.String() + ": " + text
}

func (m Mistake) Unwrap() error { return m.Err }

// Is reports whether target is the mistake's Kind.
func (m Mistake) Is(target error) bool { return target == m.Kind }

// maxShown bounds the message for a file that is not a config file at all.
const maxShown = 25

// Mistakes is everything found wrong in one pass, however much of it the message
// shows. It matches mpool.ErrInvalid.
type Mistakes []Mistake

// Add records a mistake at a place.
func (m *Mistakes) Add(at Origin, format string, args ...any) {
	*m = append(*m, Mistake{Origin: at, Err: fmt.Errorf(format, args...)})
}

// Err returns an error that wraps m, or nil if m is empty.
func (m Mistakes) Err() error {
	if len(m) == 0 {
		return nil
	}
	return fmt.Errorf("%w", m) // comparing or hashing a slice would panic
}

func (m Mistakes) Error() string {
	if len(m) == 1 {
		return fmt.Sprintf("%v: %s", mpool.ErrInvalid, m[0].Error())
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%v: %d mistakes in the configuration:", mpool.ErrInvalid, len(m))
	for _, err := range m[:min(len(m), maxShown)] {
		b.WriteString("\n  " + err.Error())
	}
	if len(m) > maxShown {
		fmt.Fprintf(&b, "\n  and %d more", len(m)-maxShown)
	}
	return b.String()
}

func (m Mistakes) Unwrap() []error {
	errs := []error{mpool.ErrInvalid}
	for _, mistake := range m {
		errs = append(errs, mistake)
	}
	return errs
}

// printable escapes what a terminal would act on or hide.
func printable(s string) string {
	quoted := strconv.Quote(s)
	return unescapeQuotes.Replace(quoted[1 : len(quoted)-1])
}

var unescapeQuotes = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
