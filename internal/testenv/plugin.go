package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// BuildPlugin builds the shipped plugin of the given name into dir, and returns its path.
func BuildPlugin(dir, name string) (string, error) {
	file := "mpool-plugin-" + name
	path := filepath.Join(dir, file)
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/mcapool/mcapool/cmd/"+file).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", file, err, out)
	}
	// Under a umask of 002 the group could write to both, and a host would refuse them.
	return path, errors.Join(os.Chmod(path, 0o755), os.Chmod(dir, 0o755))
}
