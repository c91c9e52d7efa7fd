package main

import (
	"errors"
	"strings"
)

// mcaFlag collects --mca KEY=VALUE in the order given.
type mcaFlag []struct{ key, value string }

func (f *mcaFlag) Set(arg string) error {
	key, value, ok := strings.Cut(arg, "=")
	if !ok || key == "" {
		return errors.New("it takes a key and a value, as in --mca mpool_sm_size 1G")
	}
	*f = append(*f, mcaFlag{{key, value}}...)
	return nil
}

func (*mcaFlag) String() string { return "" }

func (*mcaFlag) Type() string { return "KEY VALUE" }

// joinMCAPairs rewrites mpirun's "--mca KEY VALUE" as "--mca KEY=VALUE", since
// pflag gives a flag one argument at most.
func joinMCAPairs(args []string) []string {
	joined := make([]string, 0, len(args))
	for len(args) > 0 && args[0] != "--" {
		if len(args) >= 3 && args[0] == "--mca" && !strings.Contains(args[1], "=") &&
			!strings.HasPrefix(args[1], "--") && !strings.HasPrefix(args[2], "--") {
			joined, args = append(joined, args[0], args[1]+"="+args[2]), args[3:]
		} else {
			joined, args = append(joined, args[0]), args[1:]
		}
	}
	return append(joined, args...)
}
