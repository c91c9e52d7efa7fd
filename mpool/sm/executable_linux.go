package sm

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"

	"github.com/mcapool/mcapool/internal/shmfile"
)

// executable is read at the start, before an upgrade moves the file aside. That fails
// without /proc, as Open then does.
var executable, _ = os.Executable()

// executableName identifies the program by what a rebuild keeps: its path, with
// symbolic links resolved, and its main package. The package tells apart the
// programs of two containers that are both installed as /app.
func executableName() string {
	var mainPackage string
	if info, ok := debug.ReadBuildInfo(); ok {
		mainPackage = regexp.MustCompile(`/v\d+(/|$)`).ReplaceAllString(info.Path, "$1")
	}
	dir, base := filepath.Split(executable)
	// "go run" links into a new temporary directory, or runs a copy from its cache.
	if regexp.MustCompile(`/(go-build\d+/b\d+/exe|[0-9a-f]{64}-d)/$`).MatchString(dir) {
		dir = ""
		if mainPackage == "command-line-arguments" { // as after any "go run main.go"
			program, _ := os.ReadFile("/proc/self/exe")
			dir = string(program)
		}
	}
	label := regexp.MustCompile(`[^\w-]`).ReplaceAllString(base, "_")
	return "exe" + shmfile.Digest(dir, base, mainPackage) + "-" + label[:min(len(label), 32)]
}
