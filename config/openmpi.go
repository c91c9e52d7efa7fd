package config

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/spelling"
)

const (
	openMPIPrefix       = "OMPI_MCA_"
	openMPISiteFile     = "openmpi-mca-params.conf"
	openMPIOverrideFile = "openmpi-mca-params-override.conf"
)

// OpenMPI reads the places that Open MPI reads, in its order: the site's and
// the user's files, those of mpirun --tune, the OMPI_MCA_* variables that mpirun
// --mca sets, and the site's override file. It takes Open MPI's names for our
// parameters as well as our own, and ignores those that mean nothing here. Files
// that do not exist are skipped.
//
// The variables and the override file yield only to MPOOL_* variables, [Flags]
// and [Set]. The other files yield to every source.
func OpenMPI() Source {
	return Source{[]layer{
		{rankOpenMPIFile, func(r *reader) { r.readOpenMPIFiles(openMPIFiles()) }},
		{rankOpenMPIEnv, (*reader).readOpenMPIEnv},
		{rankOpenMPIEnv, func(r *reader) {
			if openMPIFiles() != nil {
				r.readOpenMPIFiles([]string{filepath.Join(openMPISiteDir(), openMPIOverrideFile)})
			}
		}},
	}}
}

// openMPIFiles lists the files from the strongest, or returns nil if all are turned off.
func openMPIFiles() []string {
	files := strings.Split(os.Getenv(openMPIPrefix+"mca_base_envar_file_prefix"), ",")
	switch list, set := os.LookupEnv(openMPIPrefix + "mca_base_param_files"); {
	case list == "none":
		return nil
	case set:
		return append(files, strings.Split(list, ",")...)
	}
	if home, err := os.UserHomeDir(); err == nil {
		files = append(files, filepath.Join(home, ".openmpi", "mca-params.conf"))
	}
	return append(files, filepath.Join(openMPISiteDir(), openMPISiteFile))
}

// openMPISiteDir finds the directory that Open MPI has compiled in. On a cluster
// with several installations, PATH tells which one is in use.
func openMPISiteDir() string {
	if dir := os.Getenv("OPAL_SYSCONFDIR"); dir != "" {
		return dir
	}
	prefix := os.Getenv("OPAL_PREFIX")
	if prefix == "" {
		if program, err := exec.LookPath("ompi_info"); err == nil {
			if program, err = filepath.EvalSymlinks(program); err == nil {
				prefix = filepath.Dir(filepath.Dir(program))
			}
		}
	}
	if dir := filepath.Join(prefix, "etc"); prefix != "" && !unreachable(filepath.Join(dir, openMPISiteFile)) {
		return dir
	}
	return "/etc/openmpi"
}

// unreachable also holds for a path through a home that is closed or is no
// directory, as a service's often is.
func unreachable(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}

// readOpenMPIFiles keeps, as Open MPI does, the last line of the first file that sets a key.
func (r *reader) readOpenMPIFiles(paths []string) {
	for _, path := range slices.Backward(slices.DeleteFunc(paths, unreachable)) {
		raws, faults := syntax.ParseOpenMPI(r.contents(path, Origin{Place: "OpenMPI"}), wantedOfOpenMPI)
		r.addFaults(path, faults)
		for _, raw := range raws {
			r.addOpenMPI(raw, Origin{Place: path, Line: raw.Line})
		}
	}
	seen := map[string]bool{}
	slices.Reverse(r.entries)
	r.entries = slices.DeleteFunc(r.entries, func(e entry) bool {
		again := seen[spelling.Fold(e.path())]
		seen[spelling.Fold(e.path())] = true
		return again
	})
	slices.Reverse(r.entries)
}

func (r *reader) readOpenMPIEnv() {
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		variable, value, _ := strings.Cut(pair, "=")
		if name, ok := strings.CutPrefix(variable, openMPIPrefix); ok && wantedOfOpenMPI(dotted(name)[0]) {
			r.addOpenMPI(syntax.Entry{Path: dotted(name), Text: syntax.Unquote(value)}, Origin{Place: "environment " + variable})
		}
	}
}
