package rdma

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheNodeIsKnownOnlyIfSysfsNamesOne(t *testing.T) {
	sysfs := t.TempDir()
	if _, known := nodeOf(sysfs); known {
		t.Error("a device with no parent has a node")
	}
	if err := os.Mkdir(filepath.Join(sysfs, "device"), 0o700); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{"0\n": 0, "3\n": 3, "-1\n": -1, "": -1} {
		if err := os.WriteFile(filepath.Join(sysfs, "device", "numa_node"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if node, known := nodeOf(sysfs); known != (want >= 0) || known && node != want {
			t.Errorf("numa_node %q gives %d, %v", text, node, known)
		}
	}
}
