package topology

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/internal/sys/stdio"
)

const (
	deviceDir = "/sys/class/infiniband"
	verbsDir  = "/sys/class/infiniband_verbs"
)

// Device is an RDMA device as the kernel shows it, whether or not this program can open it.
type Device struct {
	Name  string
	File  string // what libibverbs opens; "" without ib_uverbs
	Ports []Port
}

// Port is a port of a [Device].
type Port struct {
	Number    int
	State     string // such as active or down
	LinkLayer string // InfiniBand or Ethernet
}

// Devices returns the RDMA devices, by name.
func Devices() []Device {
	// A directory that is missing has no entries, which is the answer.
	files := map[string]string{}
	entries, _ := stdio.ReadDir(verbsDir)
	for _, entry := range entries {
		files[read(filepath.Join(verbsDir, entry.Name(), "ibdev"))] = "/dev/infiniband/" + entry.Name()
	}
	var devices []Device
	entries, _ = stdio.ReadDir(deviceDir)
	for _, entry := range entries {
		d := Device{Name: entry.Name(), File: files[entry.Name()]}
		dir := filepath.Join(deviceDir, d.Name, "ports")
		ports, _ := stdio.ReadDir(dir)
		for _, port := range ports {
			number, _ := strconv.Atoi(port.Name())
			_, state, _ := strings.Cut(read(filepath.Join(dir, port.Name(), "state")), ": ") // as in "4: ACTIVE"
			d.Ports = append(d.Ports, Port{number, strings.ToLower(state), read(filepath.Join(dir, port.Name(), "link_layer"))})
		}
		slices.SortFunc(d.Ports, func(a, b Port) int { return a.Number - b.Number })
		devices = append(devices, d)
	}
	return devices
}
