package sm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// labelVariable labels an inherited pool, which has no options.
const labelVariable = "MPOOL_SM_LABEL"

func checkLabel(origin, label string) error {
	if format.CleanLabel(label) == label {
		return nil
	}
	return fmt.Errorf("%w: %s is %.100q: use at most %d bytes of text that can be printed", mpool.ErrInvalid, origin, label, format.MaxLabel)
}

// defaultLabel reads the command line from the kernel. In a C library, os.Args points
// into memory that the host program may have rearranged.
func defaultLabel() string {
	cmdline, _ := os.ReadFile("/proc/self/cmdline") // without it, the executable will do
	return format.CleanLabel(programName(strings.Split(strings.TrimRight(string(cmdline), "\x00"), "\x00")))
}

// programName returns the name that a user would call a process by.
func programName(args []string) string {
	if args[0] == "" || args[0] == "/proc/self/exe" {
		return filepath.Base(executable)
	}
	name := filepath.Base(args[0])
	switch {
	case regexp.MustCompile(`^(python|pypy)[\d.]*[dmt]*$`).MatchString(name):
		return cmp.Or(pythonScript(args[1:]), name)
	case regexp.MustCompile(`^(node|nodejs|ruby|perl|php|lua|luajit|julia|java)[\d.]*$`).MatchString(name):
		// Their options' values are told from the script only by its extension. Code must not become a label.
		script := regexp.MustCompile(`^[^-\s][^\s]*\.([cm]?[jt]s|rb|pl|php|lua|jl|jar)$`)
		for i, arg := range args[1:] {
			if i == 0 && !strings.HasPrefix(arg, "-") || script.MatchString(arg) {
				return filepath.Base(arg)
			}
		}
	}
	return name
}

// pythonScript returns the script or module that Python's arguments name, or "".
func pythonScript(args []string) string {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-" || arg == "":
			return ""
		case arg[0] != '-':
			return filepath.Base(strings.TrimSuffix(arg, "/__main__.py"))
		case arg == "--check-hash-based-pycs":
			i++
		case !strings.HasPrefix(arg, "--") && strings.ContainsAny(arg, "cmWX"): // the options that take a value
			at := strings.IndexAny(arg, "cmWX")
			value := arg[at+1:]
			if value == "" && i+1 < len(args) {
				i++
				value = args[i]
			}
			switch arg[at] {
			case 'c':
				return ""
			case 'm':
				return value
			}
		}
	}
	return ""
}
