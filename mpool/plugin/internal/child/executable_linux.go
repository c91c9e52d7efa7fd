package child

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// openExecutable returns the file at path if it may be run. Running the
// descriptor, not the path, leaves no moment to put another file in its place.
func openExecutable(path string, sum []byte) (*os.File, error) {
	checked, err := checkPath(path)
	if err != nil {
		return nil, err
	}
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(errors.Unwrap(err))
	}
	if err := checkExecutable(f, checked, sum); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func checkExecutable(f *os.File, checked fs.FileInfo, sum []byte) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	switch mode, owner := info.Mode(), ownerOf(info); {
	case !os.SameFile(info, checked):
		return errors.New("was replaced while its path was being checked: try again")
	case !mode.IsRegular():
		return errors.New("is not a regular file")
	case mode&0o111 == 0:
		return fmt.Errorf("is not executable (mode %04o): run chmod +x on it", mode.Perm())
	case mode&0o022 != 0:
		return fmt.Errorf("is refused, since others can write to it (mode %04o): run chmod go-w on it", mode.Perm())
	case !trusted(owner):
		return fmt.Errorf("is refused, since its owner, user %d, can write to it: give it to root or to user %d", owner, os.Geteuid())
	case sum == nil:
		return nil
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(f, 0, info.Size())); err != nil {
		return err
	}
	if got := hash.Sum(nil); !bytes.Equal(got, sum) {
		return fmt.Errorf("is refused, since its SHA-256 is %x and not %x: restore the file, or change plugin.sha256", got, sum)
	}
	return nil
}
