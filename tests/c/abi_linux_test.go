//go:build !race

package c

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

var record = testenv.RecordFlag()

// checkABI compares the library and its header with the baseline. A line is a name, a colon and a fact.
func checkABI(t *testing.T, library string) {
	file, err := elf.Open(library)
	testenv.Must(t, err)
	defer file.Close() //nolint:errcheck // it was only read
	soname, err := file.DynString(elf.DT_SONAME)
	testenv.Must(t, err)
	symbols, err := file.DynamicSymbols()
	testenv.Must(t, err)
	var exported []string
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF && s.Name != "mcapool_internal_succeed" { // which only another copy of the library calls
			exported = append(exported, s.Name)
		}
	}

	header := filepath.Join(include, "mcapool.h")
	text := output(t, command(t, testenv.Program(t, "gcc", "gcc"), "-E", "-P", "-dD", header))
	var declared []string
	for _, m := range regexp.MustCompile(`\b(mcapool_\w+) ?\(`).FindAllStringSubmatch(text, -1) {
		declared = append(declared, m[1])
	}
	if !slices.Equal(slices.Sorted(slices.Values(exported)), slices.Sorted(slices.Values(declared))) {
		t.Errorf("the library exports %v, and the header declares %v", exported, declared)
	}

	lines := append(typesOf(t, declared), "soname: "+strings.Join(soname, " "))
	for _, m := range regexp.MustCompile(`(?m)^#define (MCAPOOL_\w+) (\S.*)`).FindAllStringSubmatch(text, -1) {
		lines = append(lines, m[1]+": "+m[2])
	}
	name := func(line string) string { return line[:strings.Index(line, ":")] }
	testenv.Baseline{Path: "testdata/abi.txt", Changelog: "../../CHANGELOG.md", Name: name}.Check(t, lines, *record)
}

// typesOf returns the prototypes, layouts and enumerators, as the compiler describes them to a debugger.
func typesOf(t *testing.T, functions []string) (lines []string) {
	source := "#include <mcapool.h>\n"
	for _, f := range functions {
		source += fmt.Sprintf("__typeof__(%s) *to_%[1]s;\n", f)
	}
	dir := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "abi.c"), []byte(source), 0o600))
	output(t, command(t, "gcc", "-g", "-fno-eliminate-unused-debug-types", "-c", "-I", include, "-o", filepath.Join(dir, "abi.o"), filepath.Join(dir, "abi.c")))
	file, err := elf.Open(filepath.Join(dir, "abi.o"))
	testenv.Must(t, err)
	defer file.Close() //nolint:errcheck // it was only read
	data, err := file.DWARF()
	testenv.Must(t, err)
	typeAt := func(offset any) dwarf.Type {
		found, err := data.Type(offset.(dwarf.Offset))
		testenv.Must(t, err)
		return found
	}

	// A structure whose size is passed beside it may grow.
	grows := []string{"mcapool_stats", "mcapool_queue_options", "mcapool_entry", "mcapool_queue_stats"}
	for entries := data.Reader(); ; {
		entry, err := entries.Next()
		testenv.Must(t, err)
		if entry == nil {
			return lines
		}
		switch name, _ := entry.Val(dwarf.AttrName).(string); {
		case entry.Tag == dwarf.TagEnumerator && strings.HasPrefix(name, "MCAPOOL_"):
			lines = append(lines, fmt.Sprintf("%s: %d", name, entry.Val(dwarf.AttrConstValue)))
		case entry.Tag == dwarf.TagVariable:
			lines = append(lines, fmt.Sprintf("%s: %v", strings.TrimPrefix(name, "to_"), typeAt(entry.Val(dwarf.AttrType)).(*dwarf.PtrType).Type))
		case entry.Tag == dwarf.TagTypedef && strings.HasPrefix(name, "mcapool_"):
			defined := typeAt(entry.Val(dwarf.AttrType))
			if slices.Contains(grows, name) {
				lines = append(lines, fmt.Sprintf("%s: %v, which may grow", name, defined))
			} else {
				lines = append(lines, fmt.Sprintf("%s: %v of %d bytes", name, defined, defined.Size()))
			}
			if structure, ok := defined.(*dwarf.StructType); ok {
				for _, f := range structure.Field {
					lines = append(lines, fmt.Sprintf("%s.%s: %v at %d", name, f.Name, f.Type, f.ByteOffset))
				}
			}
		}
	}
}
