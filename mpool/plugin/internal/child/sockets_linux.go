package child

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// socketParent returns a directory in which go-plugin's sockets fit sun_path, and
// its handshake line.
func socketParent() string {
	const sunPath, added = 108, len("/plugin-dir4294967295/plugin4294967295\x00")
	dir, err := filepath.Abs(os.TempDir())
	if err != nil || len(dir)+added > sunPath || strings.ContainsAny(dir, "|\n") {
		return "/tmp"
	}
	return dir
}

// leftovers are the socket directories of ended plugins that are not removed yet.
var leftovers struct {
	sync.Mutex
	dirs []string
}

// removeSocketDir removes dir now, or else with a later [RemoveLeftovers]. Socket
// is "" if the plugin never named one.
func removeSocketDir(dir, socket string) {
	// An empty directory goes without a descriptor, and there may be none to spare.
	if socket != "" {
		_ = os.Remove(socket) // a plugin that ends in good order has done so
	}
	leftovers.Lock()
	leftovers.dirs = append(leftovers.dirs, dir)
	leftovers.Unlock()
	RemoveLeftovers()
}

// RemoveLeftovers tries again to remove what ended plugins have left.
func RemoveLeftovers() {
	leftovers.Lock()
	defer leftovers.Unlock()
	leftovers.dirs = slices.DeleteFunc(leftovers.dirs, func(dir string) bool { return os.RemoveAll(dir) == nil })
}
