package child

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
)

// An executable is a file that has been checked, and may be run.
type executable struct {
	file *os.File
	path string
	// byDescriptor says that the path must not be used again: by then it may lead to a
	// file with another hash, or to one of a hidden owner's.
	byDescriptor bool
}

// openExecutable returns the file at path if it may be run.
func openExecutable(path string, sum []byte) (*executable, error) {
	checked, hiddenOwner, err := checkPath(path)
	if err != nil {
		return nil, err
	}
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.EACCES) {
		return nil, fmt.Errorf("%w: let user %d read it (chmod +r)", unreadable(syscall.EACCES), os.Geteuid())
	}
	if err != nil {
		return nil, unreadable(errors.Unwrap(err))
	}
	if err := checkExecutable(f, checked, sum); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &executable{file: f, path: path, byDescriptor: sum != nil || hiddenOwner}, nil
}

// inherited is the executable's path in the plugin's process.
var inherited = "/proc/self/fd/" + strconv.Itoa(wire.ExecutableFD)

// command returns what to execute. Running the descriptor leaves no moment to put
// another file in its place, but the kernel then gives a script the descriptor's path
// as its name, and a wrapper looks for its program beside that.
func (e *executable) command() (path string, args []string) {
	s, isScript := readScript(e.file)
	switch {
	case isScript && !e.byDescriptor:
		return e.path, []string{e.path}
	// The kernel does not see a sourced script, so its mode and its mount are checked here.
	case isScript && s.shouldBeSourced() && unix.Access(sys.ProcPath(e.file), unix.X_OK) == nil:
		return s.interpreter, append(s.args(), "-c", ". "+inherited, e.path)
	}
	return inherited, []string{e.path}
}

func checkExecutable(f *os.File, checked fs.FileInfo, sum []byte) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	switch mode, owner := info.Mode(), sys.OwnerOf(info); {
	case !os.SameFile(info, checked):
		return errors.New("was replaced while its path was being checked: try again")
	case mode.IsDir():
		return errors.New("is a directory, not a regular file: name the executable itself")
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
