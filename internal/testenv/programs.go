package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Install puts a main package of this module, such as "cmd/mpoolctl", at path.
func Install(path, pkg string) error {
	// Unlike go build, go run keeps the linked program in the build cache.
	if out, err := exec.Command("go", "run", "-buildvcs=false", "-exec", "cp", "github.com/mcapool/mcapool/"+pkg, path).CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// BuildPlugin builds the shipped plugin of the given name into dir, and returns its path.
func BuildPlugin(dir, name string) (string, error) {
	file := "mpool-plugin-" + name
	path := filepath.Join(dir, file)
	if err := Install(path, "cmd/"+file); err != nil {
		return "", err
	}
	// Under a umask of 002 the group could write to both, and a host would refuse them.
	return path, errors.Join(os.Chmod(path, 0o755), os.Chmod(dir, 0o755))
}
