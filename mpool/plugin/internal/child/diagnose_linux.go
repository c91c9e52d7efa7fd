package child

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
)

// maxInterpreters bounds a chain of scripts, which may be a loop.
const maxInterpreters = 5

// explainStart adds the cause and the remedy to an error of fork or exec. The errno
// does not tell whether it is about the file, its interpreter or its mount.
func (e *executable) explainStart(err error) error {
	errno, _ := errors.AsType[unix.Errno](err)
	var cause string
	switch errno {
	case unix.ETXTBSY:
		cause = "it is open for writing: wait until it is complete, and install plugins by renaming them into place"
	case unix.EAGAIN:
		cause = "no more processes are allowed: raise ulimit -u, or the cgroup's pids.max"
	case unix.EMFILE:
		cause = "raise ulimit -n"
	case unix.ENOMEM:
		cause = "free some memory, or raise ulimit -v"
	case unix.E2BIG:
		cause = "this program's environment is too large to pass on: shorten its longest variables"
	case unix.EACCES, unix.EPERM:
		cause = cmp.Or(diagnose(e.file, errno, 0), "a security policy, such as seccomp, SELinux or AppArmor, forbids it: allow this program to run the file")
	default:
		if _, statErr := os.Stat(sys.ProcPath(e.file)); statErr != nil {
			cause = "/proc is not mounted, and a plugin is run through it: mount it"
		} else {
			cause = diagnose(e.file, errno, 0)
		}
	}
	if cause == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, cause)
}

// explainExit says what about the file may have ended it before the handshake, or "".
func (e *executable) explainExit() string {
	if cause := diagnose(e.file, 0, 0); cause != "" {
		return cause
	}
	_, isScript := readScript(e.file)
	if path, _ := e.command(); isScript && path == inherited {
		return "so that only the checked file runs, it is given the name " + inherited + ": if it looks for files beside itself, resolve that link first (realpath)"
	}
	return ""
}

// diagnose says why f cannot run and what to do, or "" if it finds no fault. The errno
// is that of exec, or 0 if that succeeded.
func diagnose(f *os.File, errno unix.Errno, depth int) string {
	var mount unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &mount) == nil && mount.Flags&unix.ST_NOEXEC != 0 {
		return "its file system is mounted noexec: move it to another, or remount that with exec"
	}
	info, err := f.Stat()
	if err != nil {
		return ""
	}
	if !info.Mode().IsRegular() {
		return "it is not a regular file"
	}
	if errno == unix.EACCES && errors.Is(unix.Access(sys.ProcPath(f), unix.X_OK), unix.EACCES) {
		return fmt.Sprintf("its mode, %04o, does not let user %d execute it: run chmod +x on it", info.Mode().Perm(), os.Geteuid())
	}
	next, fault := inspect(f, info.Size(), errno)
	if fault != "" || next.path == "" || errno == 0 {
		return fault
	}
	if depth == maxInterpreters {
		return "scripts name each other as interpreters: name a binary after #!"
	}
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	file, err := os.OpenFile(next.path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Sprintf("its %s %.200q cannot be opened (%v): %s", next.role, next.path, errors.Unwrap(err), next.remedy)
	}
	defer closeAll(file)
	if fault = diagnose(file, errno, depth+1); fault == "" {
		return ""
	}
	return fmt.Sprintf("its %s %.200q cannot run: %s", next.role, next.path, fault)
}

// An interpreter is the file that the kernel runs in order to run another.
type interpreter struct{ role, path, remedy string }

// inspect returns what is wrong with a file's contents, or else its interpreter, if any.
func inspect(f io.ReaderAt, size int64, errno unix.Errno) (next interpreter, fault string) {
	if s, ok := readScript(f); ok {
		switch {
		case s.hasCRLF():
			return next, "its first line ends in CRLF: convert its line endings to LF (dos2unix)"
		case s.interpreter == "":
			return next, "its first line names no interpreter: write one after #!, such as /bin/sh"
		}
		return interpreter{"interpreter", s.interpreter, "install it, or correct the line that begins with #!"}, ""
	}
	switch magic := head(f, 5); {
	case strings.HasPrefix(magic, elf.ELFMAG):
		return inspectELF(f, size, errno)
	case errno != unix.ENOEXEC: // binfmt_misc may know the format
		return next, ""
	case magic == "":
		return next, "it is empty: install it again"
	case magic == "\ufeff#!":
		return next, "a byte-order mark comes before its #!: save it without one"
	case strings.HasPrefix(magic, "MZ"):
		return next, "it is built for Windows: build it with GOOS=linux"
	case strings.HasPrefix(magic, "\xcf\xfa\xed\xfe"), strings.HasPrefix(magic, "\xca\xfe\xba\xbe"):
		return next, "it is built for macOS: build it with GOOS=linux"
	}
	return next, "it is neither a Linux program nor a script: build a main package, or begin it with a line such as #!/bin/sh"
}

func inspectELF(f io.ReaderAt, size int64, errno unix.Errno) (next interpreter, fault string) {
	const damaged = "it is cut short or damaged: install it again"
	program, err := elf.NewFile(f)
	if err != nil {
		return next, damaged
	}
	// Another architecture is no fault where the kernel or an emulator runs it.
	if errno == unix.ENOEXEC && isForeign(program) {
		return next, fmt.Sprintf("it is built for another architecture, %s: build it with GOARCH=%s", strings.TrimPrefix(program.Machine.String(), "EM_"), runtime.GOARCH)
	}
	for _, segment := range program.Progs {
		if segment.Filesz > 0 && segment.Off+segment.Filesz > uint64(size) {
			return next, damaged
		}
		if segment.Type == elf.PT_INTERP {
			path, _, _ := strings.Cut(head(segment, unix.PathMax), "\x00")
			next = interpreter{"ELF loader", path, "install the C library that it was linked with, or build it with CGO_ENABLED=0"}
		}
	}
	if program.Entry == 0 {
		return next, "it is a library, not a program: build it without -buildmode or -shared"
	}
	return next, ""
}

func isForeign(program *elf.File) bool {
	self, err := elf.Open("/proc/self/exe")
	if err != nil {
		return false
	}
	defer func() { _ = self.Close() }() // it was only read
	return self.Machine != program.Machine || self.Class != program.Class || self.Data != program.Data
}
