package debug

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"unique"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

const (
	maxFrames = 48
	maxGroups = 20 // in a report; a profile has them all
)

// site is where something was done to a buffer. The zero site is nowhere.
type site struct {
	verb  string
	stack unique.Handle[[maxFrames]uintptr]
}

// here returns the stack of whoever called the caller.
func here(verb string) site {
	var pcs [maxFrames]uintptr
	runtime.Callers(3, pcs[:])
	return site{verb, unique.Make(pcs)}
}

// ownPrefixes begin the names of the functions through which a call arrives.
var ownPrefixes = []string{
	reflect.TypeFor[site]().PkgPath() + ".",
	reflect.TypeFor[mpool.Buffer]().PkgPath() + ".",
	reflect.TypeFor[mpool.Buffer]().PkgPath() + "/budget.",
}

// frames returns the stack from the user's call outwards.
func (s site) frames() (stack []runtime.Frame) {
	pcs := s.stack.Value()
	frames := runtime.CallersFrames(slices.DeleteFunc(pcs[:], func(pc uintptr) bool { return pc == 0 }))
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		own := slices.ContainsFunc(ownPrefixes, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) })
		if (len(stack) > 0 || !own) && f.Function != "runtime.goexit" {
			stack = append(stack, f)
		}
	}
	return stack
}

// String returns lines to append to a message.
func (s site) String() string {
	if s == (site{}) {
		return ""
	}
	return "\n" + s.trace()
}

func (s site) trace() string {
	var text strings.Builder
	text.WriteString(s.verb + " at:")
	for _, f := range s.frames() {
		fmt.Fprintf(&text, "\n    %s\n        %s:%d", f.Function, f.File, f.Line)
	}
	return text.String()
}

type amount struct{ buffers, bytes int }

// usage is the holds that each site has made.
type usage map[site]amount

func (u usage) add(at site, a amount) {
	u[at] = amount{u[at].buffers + a.buffers, u[at].bytes + a.bytes}
}

// largestFirst returns the sites in an order that depends only on u.
func (u usage) largestFirst() []site {
	return slices.SortedFunc(maps.Keys(u), func(a, b site) int {
		x, y := a.stack.Value(), b.stack.Value()
		return cmp.Or(cmp.Compare(u[b].bytes, u[a].bytes), cmp.Compare(u[b].buffers, u[a].buffers), slices.Compare(x[:], y[:]))
	})
}

// String returns lines to append to a message.
func (u usage) String() string {
	var text strings.Builder
	for i, at := range u.largestFirst() {
		if i == maxGroups {
			fmt.Fprintf(&text, "\nand %d more stacks: set debug_profile to see them all", len(u)-i)
			break
		}
		fmt.Fprintf(&text, "\n%s in %s %s", quantity.Bytes(u[at].bytes), core.CountBuffers(u[at].buffers), at.trace())
	}
	return text.String()
}
