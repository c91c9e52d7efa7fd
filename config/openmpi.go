package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/spelling"
)

const openMPIPrefix = "OMPI_MCA_"

// OpenMPI reads the places that Open MPI reads, in its order: the site's and
// the user's files, those of mpirun --tune, the OMPI_MCA_* variables that mpirun
// --mca sets, and the site's override file. It takes Open MPI's names for our
// parameters as well as our own, and ignores those that mean nothing here. Files
// that do not exist or may not be read are skipped.
//
// The variables and the override file yield only to MPOOL_* variables, [Flags]
// and [Set]. The other files yield to every source, even where the mpirun of
// Open MPI 5 has made variables of their lines.
func OpenMPI() Source {
	return Source{[]layer{
		{rankOpenMPIFile, func(r *reader) { r.readOpenMPIFiles(openMPIFiles()) }},
		{rankOpenMPIFile, (*reader).readExportedLines},
		{rankOpenMPIEnv, (*reader).readOpenMPIEnv},
		{rankOpenMPIEnv, func(r *reader) {
			if openMPIFiles() != nil {
				r.readOpenMPIFiles([]string{filepath.Join(openMPISiteDir(), openMPIOverrideFile)})
			}
		}},
	}}
}

// OpenMPIFile reads one file, which must exist, as [OpenMPI] reads the site's. It
// yields to every source but the files of an earlier OpenMPIFile or OpenMPI.
func OpenMPIFile(path string) Source {
	return Source{[]layer{{rankOpenMPIFile, func(r *reader) {
		r.readOpenMPIFile(path)
		r.keepLast()
	}}}}
}

// readOpenMPIFiles keeps, as Open MPI does, the last line of the first file that sets a key.
func (r *reader) readOpenMPIFiles(paths []string) {
	for _, path := range slices.Backward(slices.DeleteFunc(paths, unreadable)) {
		r.readOpenMPIFile(path)
	}
	r.keepLast()
}

func (r *reader) readOpenMPIFile(path string) {
	raws, faults := syntax.ParseOpenMPI(r.contents(path, Origin{Place: "OpenMPI"}), wantedOfOpenMPI)
	r.addFaults(path, faults)
	for _, raw := range raws {
		r.addOpenMPI(raw, Origin{Place: path, Line: raw.Line})
	}
}

// keepLast drops each entry whose key is set again.
func (r *reader) keepLast() {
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
	exported := map[string]bool{}
	for _, line := range exportedLines() {
		exported[line.Key()] = true
	}
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		variable, value, _ := strings.Cut(pair, "=")
		if name, ok := strings.CutPrefix(variable, openMPIPrefix); ok && wantedOfOpenMPI(dotted(name)[0]) && !exported[name] {
			r.addOpenMPI(syntax.Entry{Path: dotted(name), Text: syntax.Unquote(value)}, Origin{Place: "environment " + variable})
		}
	}
}

// readExportedLines puts those lines above the other files, where Open MPI has them.
func (r *reader) readExportedLines() {
	var lines reader // readOpenMPIFiles has reported their mistakes
	for _, line := range exportedLines() {
		lines.addOpenMPI(line.Entry, Origin{Place: line.file, Line: line.Line})
	}
	r.entries = lines.entries
	r.keepLast()
}

type exportedLine struct {
	syntax.Entry
	file string
}

// exportedLines returns the lines that mpirun 5 has made variables of, the weakest
// first. It does not mark such a variable, so one counts if it says what the file says.
func exportedLines() (lines []exportedLine) {
	for _, file := range slices.Backward(slices.DeleteFunc(openMPIExportedFiles(), unreadable)) {
		raws, _ := syntax.ParseOpenMPI(new(reader).contents(file, Origin{}), wantedOfOpenMPI)
		last := map[string]int{}
		for i, raw := range raws {
			last[raw.Key()] = i
		}
		for i, raw := range raws {
			value, set := os.LookupEnv(openMPIPrefix + raw.Key())
			if !set || last[raw.Key()] != i {
				continue
			}
			// The variable still has the line's quotes and comment.
			if same, _ := syntax.ParseOpenMPI([]byte(raw.Key()+" = "+value), wantedOfOpenMPI); len(same) == 1 && same[0].Text == raw.Text {
				lines = append(lines, exportedLine{raw, file})
			}
		}
	}
	return lines
}
