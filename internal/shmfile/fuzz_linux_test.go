package shmfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

func FuzzAnInheritanceIsTakenOnlyForTheFilesThatItDescribes(f *testing.F) {
	for _, seed := range []string{`{"meta":A,"data":B,"stem":"L2E=","transit_ttl":1,"later":0}`, `{"meta":A,"data":A}`, `{"meta":{"fd":-1},"data":B}`, "null"} {
		f.Add(seed)
	}
	var files []descriptor
	var names []string
	for _, name := range []string{"A", "B"} {
		file, err := os.Create(filepath.Join(f.TempDir(), name))
		if err != nil {
			f.Fatal(err)
		}
		f.Cleanup(func() { _ = file.Close() })
		d, err := describe(int(file.Fd()))
		if err != nil {
			f.Fatal(err)
		}
		files, names = append(files, d), append(names, name, fmt.Sprintf(`{"fd":%d,"device":%d,"inode":%d}`, d.FD, d.Device, d.Inode))
	}
	f.Fuzz(func(t *testing.T, text string) {
		t.Setenv(inheritVariable, strings.NewReplacer(append(names, "\x00", "")...).Replace(text))
		b, err := takeInheritance()
		if _, kept := os.LookupEnv(inheritVariable); kept != (err != nil) || err != nil && !errors.Is(err, mpool.ErrInvalid) {
			t.Errorf("got %v, and the variable is kept: %v", err, kept)
		}
		if got := [2]descriptor{b.Meta, b.Data}; err == nil && got != [2]descriptor{files[0], files[1]} && got != [2]descriptor{files[1], files[0]} {
			t.Errorf("took %+v, but the files are %+v", b, files)
		}
	})
}

func FuzzAnAcceptedNameStaysInItsDirectory(f *testing.F) {
	for _, seed := range []string{"frames", "../a", "a/b", ".", "a\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if err := CheckName(name); err != nil {
			if !errors.Is(err, mpool.ErrInvalid) {
				t.Fatalf("got %v, want ErrInvalid", err)
			}
			return
		}
		const nameMax = 255
		dir, file := filepath.Split(stem("/pools", name) + metaSuffix)
		if dir != "/pools/" || file != filePrefix+name+metaSuffix || len(file) > nameMax || strings.Contains(file, "\x00") {
			t.Errorf("%q is the file %q in %q", name, file, dir)
		}
	})
}
