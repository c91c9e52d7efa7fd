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
// mpoolctl info prints it as JSON, so fields are only ever added and no slice is nil.
type Device struct {
	Name  string `json:"name"`
	Ports []Port `json:"ports"`
}

// Port is a port of a [Device].
type Port struct {
	Port      int    `json:"port"`       // its number, from 1
	State     string `json:"state"`      // such as active or down
	LinkLayer string `json:"link_layer"` // InfiniBand or Ethernet
}

// Devices returns the RDMA devices, by name.
func Devices() []Device {
	// A directory that is missing has no entries, which is the answer.
	devices := []Device{}
	entries, _ := stdio.ReadDir(deviceDir)
	for _, entry := range entries {
		d := Device{Name: entry.Name(), Ports: []Port{}}
		dir := filepath.Join(deviceDir, d.Name, "ports")
		ports, _ := stdio.ReadDir(dir)
		for _, port := range ports {
			number, _ := strconv.Atoi(port.Name())
			_, state, _ := strings.Cut(read(filepath.Join(dir, port.Name(), "state")), ": ") // as in "4: ACTIVE"
			d.Ports = append(d.Ports, Port{number, strings.ToLower(state), read(filepath.Join(dir, port.Name(), "link_layer"))})
		}
		slices.SortFunc(d.Ports, func(a, b Port) int { return a.Port - b.Port })
		devices = append(devices, d)
	}
	return devices
}

// File returns the device file that libibverbs opens, or "" without ib_uverbs.
func (d Device) File() string {
	entries, _ := stdio.ReadDir(verbsDir)
	for _, entry := range entries {
		if read(filepath.Join(verbsDir, entry.Name(), "ibdev")) == d.Name {
			return "/dev/infiniband/" + entry.Name()
		}
	}
	return ""
}
