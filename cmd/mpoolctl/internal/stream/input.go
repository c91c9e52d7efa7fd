package stream

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"
)

// Input is what a stream carries.
type Input struct {
	io.Reader
	// Size is the number of bytes to expect, or -1 if that is unknown. The stream
	// ends where the reader does, whatever Size says.
	Size int64

	file *os.File // nil for generated input; the methods of a nil File only return an error
}

// Generate returns size pseudo-random bytes, the same ones every time.
func Generate(size int64) *Input {
	return &Input{Reader: io.LimitReader(rand.NewChaCha8([32]byte{}), size), Size: size}
}

// Open opens a file, pipe or device. On a named pipe it waits for a writer.
func Open(path string) (*Input, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a directory: name a file, or none to stream generated data", path)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	in := &Input{Reader: file, Size: -1, file: file}
	// Files under /proc have contents but a size of 0.
	if info.Mode().IsRegular() && info.Size() > 0 {
		in.Size = info.Size()
	}
	return in, nil
}

// Close closes the file. Nothing was written to it, so nothing can be lost.
func (in *Input) Close() { _ = in.file.Close() }

// interrupt fails a read that waits on a pipe or a terminal. Regular files
// refuse deadlines, and never wait for long.
func (in *Input) interrupt() { _ = in.file.SetReadDeadline(time.Now()) }
