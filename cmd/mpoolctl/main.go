// Mpoolctl shows what memory pools this machine can run, and tries them out.
// See docs/command-line.md.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	_ "github.com/mcapool/mcapool/mpool/all"
)

const (
	exitFailure = 1
	exitUsage   = 2
	exitSignal  = 128 // plus the signal's number, as in a shell
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "mpoolctl",
		Short:         "Inspect and try out memory pools",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(infoCommand(), configCommand(), demoCommand(), consumerCommand())
	root.AddCommand(segmentCommands()...)
	return root
}

func main() {
	root := rootCommand()
	root.SetArgs(joinMCAPairs(os.Args[1:]))
	// Cobra gets this far only with a command line that it accepts.
	accepted := false
	root.PersistentPreRun = func(*cobra.Command, []string) { accepted = true }

	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "mpoolctl:", display.Message(err.Error()))
	if !accepted {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		os.Exit(exitUsage)
	}
	if stop, ok := errors.AsType[signalError](err); ok {
		os.Exit(exitSignal + int(stop.signal))
	}
	os.Exit(exitFailure)
}
