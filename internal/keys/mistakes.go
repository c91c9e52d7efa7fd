package keys

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/mpool"
)

// maxShown bounds the message for a file that is not a config file at all.
const maxShown = 25

// Mistakes is everything found wrong in one pass. It matches mpool.ErrInvalid.
type Mistakes []error

// Add records a mistake at a place.
func (m *Mistakes) Add(at Origin, format string, args ...any) {
	*m = append(*m, fmt.Errorf("%v: %w", at, fmt.Errorf(format, args...)))
}

// Err returns m, or nil if it is empty.
func (m Mistakes) Err() error {
	if len(m) == 0 {
		return nil
	}
	return m
}

func (m Mistakes) Error() string {
	if len(m) == 1 {
		return fmt.Sprintf("%v: %s", mpool.ErrInvalid, printable(m[0].Error()))
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%v: %d mistakes in the configuration:", mpool.ErrInvalid, len(m))
	for _, err := range m[:min(len(m), maxShown)] {
		b.WriteString("\n  " + printable(err.Error()))
	}
	if len(m) > maxShown {
		fmt.Fprintf(&b, "\n  and %d more", len(m)-maxShown)
	}
	return b.String()
}

func (m Mistakes) Unwrap() []error { return append(slices.Clone(m), mpool.ErrInvalid) }

// printable escapes what a terminal would act on or hide.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
