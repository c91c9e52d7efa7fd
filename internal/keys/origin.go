package keys

import "fmt"

// An Origin is where a value was set. The zero Origin is the default.
type Origin struct {
	Place string
	Line  int // 0 outside a file
}

func (o Origin) String() string {
	switch {
	case o.Place == "":
		return "default"
	case o.Line > 0:
		return fmt.Sprintf("%s:%d", printable(o.Place), o.Line)
	}
	return printable(o.Place)
}
