package shmfile

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/mcapool/mcapool/internal/sys"
)

// Digest makes any text fit to be in a file's name. It differs from node to node.
func Digest(parts ...string) string {
	host, _ := os.Hostname() // uname does not fail
	sum := sha256.Sum256([]byte(strings.Join(append([]string{host}, parts...), "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}

// nodeSuffix keeps apart the nodes that mount a volume. They would not see each
// other's writes, and perhaps not each other's locks.
func nodeSuffix(v sys.Volume) string {
	if !v.Remote {
		return ""
	}
	return "@" + Digest()
}
