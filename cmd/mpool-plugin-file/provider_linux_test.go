package main

import (
	"errors"
	"io"
	"os"
	"sync"
	"testing"
)

// The plugin as a process is tested in tests/providers.
func TestWithoutTmpfileRivalsLeaveNoNameAndRemoveAKilledOnes(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(transientPath(dir), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	var rivals sync.WaitGroup
	for range 4 {
		rivals.Go(func() {
			for range 100 {
				file, err := createAndUnlink(dir)
				if err != nil {
					t.Error(err)
					return
				}
				end, err := file.Seek(0, io.SeekEnd)
				if err := errors.Join(err, file.Truncate(1), file.Close()); err != nil || end != 0 {
					t.Errorf("a new file has %d bytes (error: %v)", end, err)
				}
			}
		})
	}
	rivals.Wait()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (error: %v)", left, err)
	}
}
