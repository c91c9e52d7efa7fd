// Package stdio keeps our files off descriptors 0, 1 and 2, which daemons close. A
// file with one of those numbers would receive the program's output.
package stdio

import "os"

// Even a file that is only read must keep off. Reserve, on another thread, would
// take its descriptor for the program's, and that is free again a moment later.

// ReadFile is os.ReadFile after [Reserve].
func ReadFile(path string) ([]byte, error) {
	_ = Reserve() // nothing can be written to the file, so it may be read regardless
	return os.ReadFile(path)
}

// ReadDir is os.ReadDir after [Reserve].
func ReadDir(path string) ([]os.DirEntry, error) {
	_ = Reserve() // as in ReadFile
	return os.ReadDir(path)
}
