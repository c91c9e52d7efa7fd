package plugins

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

// bannerVariable holds what a plugin with the fault "banner" prints before it serves.
const bannerVariable = "MCAPOOL_TEST_BANNER"

func refused(t *testing.T, options plugin.Options, want ...string) {
	t.Helper()
	options.Timeout = patience
	_, err := plugin.Open(options)
	testenv.WantError(t, err, mpool.ErrUnavailable, append(want, options.Path)...)
}

func TestWhatAPluginPrintsAsItStartsIsLogged(t *testing.T) {
	for name, banner := range map[string]string{
		"a line":             "hello\n",
		"a table":            "\nhello|b|c|d|e\r\n1|2|3|4|5\n",
		"no newline":         "hello, version 2",
		"across a long line": "hello" + strings.Repeat(".", 3*1024-10),
		"more than a pipe":   "hello" + strings.Repeat(strings.Repeat(".", 999)+"\n", 100),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			t.Setenv(bannerVariable, banner)
			path := r.plugin("a")
			r.inject(path, "banner")
			painted(t, r.open(plugin.Options{Path: path}), 100, 1)
			if r.logged("hello") != 1 || r.logged("grpc") != 0 {
				t.Errorf("the log should have the banner, and not the handshake:\n%.2000s", &r.log)
			}
		})
	}
}

func TestAProgramThatPrintsAndNeverServesIsQuoted(t *testing.T) {
	r := newRig(t)
	path := r.script("a", "echo hello; exec sleep 60")
	// A busy machine may not get as far as the echo in time.
	var err error
	for timeout := 100 * time.Millisecond; r.logged("hello") == 0 && timeout < patience; timeout *= 2 {
		_, err = plugin.Open(plugin.Options{Path: path, Timeout: timeout, Logger: r.logger()})
	}
	testenv.WantError(t, err, mpool.ErrUnavailable, "plugin.timeout", "check that it is an mpool plugin", "standard output ends:\n    hello")
}

func TestAWrapperFindsItsProgramBesideItself(t *testing.T) {
	testenv.Program(t, "bash", "bash")
	const byName = "\nexec \"$(dirname \"$0\")/mpool-plugin-a\" \"$@\"\n"
	for name, c := range map[string]struct{ text, ifPinned string }{
		"sh":          {text: "#!/bin/sh" + byName},
		"an option":   {text: "#! /bin/sh -eu " + byName},
		"a dash":      {text: "#!/bin/sh -" + byName},
		"env":         {text: "#!/usr/bin/env bash" + byName},
		"no exec":     {text: "#!/bin/sh\n\"${0%/*}/mpool-plugin-a\"\n"},
		"a suffix":    {text: "#!/bin/sh\nexec \"$0-bin\"\n"},
		"return":      {text: "#!/usr/bin/env bash\n(return 0 2>/dev/null) || exec \"$(realpath \"$0\")-bin\"\n"},
		"BASH_SOURCE": {"#!/usr/bin/env bash\nexec \"${BASH_SOURCE%/*}/mpool-plugin-a\"\n", "realpath"},
		"realpath":    {text: "#!/usr/bin/env bash\n[[ $BASH_SOURCE == \"$0\" ]] && exec \"$(dirname \"$(realpath \"$0\")\")/mpool-plugin-a\"\n"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			path := r.file("wrapper", c.text, 0o755)
			testenv.Must(t, os.Symlink(r.plugin("a"), path+"-bin"))
			painted(t, r.open(plugin.Options{Path: path}), 100, 1)
			if pinned := (plugin.Options{Path: path, SHA256: sumOf(t, path)}); c.ifPinned == "" {
				painted(t, r.open(pinned), 100, 1)
			} else {
				refused(t, pinned, c.ifPinned)
			}
		})
	}
}

// wrapping is a script that prints "checked", and looks beside itself as a wrapper does.
const wrapping = `cd "${0%/*}" && echo checked`

// replaced returns a script with the given text. Its interpreter puts another in its
// place, after the host's checks and before the shell opens it.
func (r *rig) replaced(shell, text string) string {
	interpreter := filepath.Join(r.dir, shell)
	path, other := r.file("a", "#!"+interpreter+"\n"+text+"\n", 0o755), r.file("b", "echo replaced\n", 0o755)
	testenv.Must(r.t, os.Rename(r.file("c", fmt.Sprintf("#!/bin/sh\nmv '%s' '%s'\nexec /bin/sh \"$@\"\n", other, path), 0o755), interpreter))
	return path
}

func TestTheScriptWhoseHashWasCheckedIsTheOneThatRuns(t *testing.T) {
	for _, shell := range []string{"sh", "other"} {
		// The second hands itself to another interpreter, as Python's launchers do.
		for _, text := range []string{wrapping, `[ "$1" ] || exec /bin/sh "$0" again; echo checked`} {
			path := newRig(t).replaced(shell, text)
			refused(t, plugin.Options{Path: path, SHA256: sumOf(t, path)}, "ends:\n    checked")
		}
	}
}

func TestTheScriptThatWasCheckedBelowAHiddenOwnerIsTheOneThatRuns(t *testing.T) {
	testenv.Namespaces(t)
	r := newRig(t)
	above := filepath.Dir(r.dir)
	testenv.Must(t, errors.Join(os.Chmod(above, 0o755), os.Chown(above, 12345, 0)))
	out, err := hostInUserNamespace(t, r.replaced("sh", wrapping))
	if !strings.Contains(string(out), "ends:\n    checked") {
		t.Errorf("%v: %s", err, out)
	}
}

// program returns a dynamically linked executable, changed by edit.
func program(t *testing.T, edit func(contents []byte, loader *elf.Prog) []byte) string {
	t.Helper()
	contents, err := os.ReadFile("/bin/sh")
	testenv.Must(t, err)
	f, err := elf.NewFile(bytes.NewReader(contents))
	testenv.Must(t, err)
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			return string(edit(contents, segment))
		}
	}
	testenv.Missing(t, "a /bin/sh that is dynamically linked")
	return ""
}

func TestAFileThatCannotRunIsToldWhy(t *testing.T) {
	r := newRig(t)
	const typeAt, machineAt, entryAt = 16, 18, 24
	noLoader := r.file("musl", program(t, func(b []byte, loader *elf.Prog) []byte {
		copy(b[loader.Off:], "/no/ld.so\x00")
		return b
	}), 0o755)
	foreign := program(t, func(b []byte, _ *elf.Prog) []byte {
		binary.NativeEndian.PutUint16(b[machineAt:], uint16(elf.EM_IA_64)) // which no emulator claims
		return b
	})
	library := program(t, func(b []byte, _ *elf.Prog) []byte {
		binary.NativeEndian.PutUint16(b[typeAt:], uint16(elf.ET_DYN))
		clear(b[entryAt:][:bits.UintSize/8])
		return b
	})
	half := program(t, func(b []byte, _ *elf.Prog) []byte { return b[:len(b)/2] })
	busy := r.file("busy", program(t, func(b []byte, _ *elf.Prog) []byte { return b }), 0o755)
	writer, err := os.OpenFile(busy, os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, writer.Close()) }()
	plain := r.file("plain", "", 0o644)
	testenv.Must(t, errors.Join(os.Mkdir(r.path("dir"), 0o700), os.Symlink("gone", r.path("link"))))
	t.Chdir(r.dir) // for the cores of those that crash

	for path, want := range map[string][]string{
		noLoader:                                        {`ELF loader "/no/ld.so"`, "CGO_ENABLED=0"},
		r.file("foreign", foreign, 0o755):               {"IA_64", "GOARCH=" + runtime.GOARCH},
		r.file("library", library, 0o755):               {"a library"},
		r.file("half", half, 0o755):                     {"cut short"},
		busy:                                            {"open for writing", "renaming"},
		r.file("empty", "", 0o755):                      {"is empty"},
		r.file("windows", "MZ\x90\x00", 0o755):          {"Windows", "GOOS=linux"},
		r.file("macos", "\xcf\xfa\xed\xfe\x0c", 0o755):  {"macOS", "GOOS=linux"},
		r.file("bare", "exec sleep 60\n", 0o755):        {"#!/bin/sh"},
		r.file("bom", "\ufeff#!/bin/sh\n", 0o755):       {"byte-order mark"},
		r.file("blank", "#!\n", 0o755):                  {"names no interpreter"},
		r.file("absent", "#!/no/sh -e\n", 0o755):        {`interpreter "/no/sh"`, "install it"},
		r.file("crlf", "#!/bin/sh\r\n", 0o755):          {"CRLF"},
		r.file("env", "#!/usr/bin/env sh\r\n", 0o755):   {"CRLF"},
		r.file("nested", "#!"+noLoader+"\n", 0o755):     {noLoader, `"/no/ld.so"`},
		r.file("denied", "#!"+plain+"\n", 0o755):        {plain, "chmod +x"},
		r.file("loop", "#!"+r.path("loop")+"\n", 0o755): {"name each other"},
	} {
		refused(t, plugin.Options{Path: path}, want...)
		refused(t, plugin.Options{Path: path, SHA256: sumOf(t, path)}, want...)
	}
	refused(t, plugin.Options{Path: r.path("link")}, filepath.Join(r.dir, "gone"))
	refused(t, plugin.Options{Path: r.path("dir")}, "is a directory")
	_, err = r.selected("components=dir", "")
	testenv.WantError(t, err, mpool.ErrInvalid, r.path("dir"), "is a directory")
}

func TestAWrapperThatWithholdsSomethingIsToldWhat(t *testing.T) {
	r := newRig(t)
	path := "'" + r.plugin("a") + "'"
	refused(t, plugin.Options{Path: r.script("closes", "exec "+path+" 3>&-")}, "descriptor 3", "leave it open")
	refused(t, plugin.Options{Path: r.script("clears", "exec env -i "+path)}, "pass on its environment")
	refused(t, plugin.Options{Path: r.script("redirects", "exec "+path+" >/dev/null")}, "redirects it")
}

func TestAPluginOnANoexecMountIsNotRunAndIsToldWhy(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		r := newRig(t)
		testenv.Must(t, syscall.Mount("tmpfs", r.dir, "tmpfs", syscall.MS_NOEXEC, "mode=700"))
		t.Cleanup(func() { testenv.Must(t, syscall.Unmount(r.dir, syscall.MNT_DETACH)) })
		for _, path := range []string{r.script("script", ""), r.file("binary", program(t, func(b []byte, _ *elf.Prog) []byte { return b }), 0o755)} {
			refused(t, plugin.Options{Path: path}, "mounted noexec", "remount")
			refused(t, plugin.Options{Path: path, SHA256: sumOf(t, path)}, "mounted noexec")
		}
	})
}

func TestAHostWithoutProcIsToldToMountIt(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		path := newRig(t).plugin("a")
		testenv.Must(t, syscall.Mount("tmpfs", "/proc", "tmpfs", 0, ""))
		refused(t, plugin.Options{Path: path}, "/proc is not mounted")
	})
}

func TestAHostsEnvironmentThatPreventsAStartIsNamed(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	t.Setenv("LARGE", strings.Repeat("x", 33*os.Getpagesize()))
	refused(t, plugin.Options{Path: path}, "environment is too large")
	t.Setenv("TMPDIR", "/no/tmp")
	refused(t, plugin.Options{Path: path}, "/no/tmp", "set TMPDIR")
}

func TestAnotherUserIsToldWhichPermissionItLacks(t *testing.T) {
	testenv.Root(t)
	for command, want := range map[string]string{
		"chmod 744 top/own/real": "mode, 0744, does not let user 12345 execute it",
		"chmod 711 top/own/real": "let user 12345 read it",
		"chmod 700 top":          `/top" (chmod +x)`,
	} {
		r := newRig(t)
		r.tree("chmod 755 . ..; chmod 777 \"$TMPDIR\"; " + command)
		host := testenv.Child(t, "host", filepath.Join(r.dir, "top/own/real"))
		host.SysProcAttr.Credential = &syscall.Credential{Uid: 12345, Gid: 12345}
		if out, err := host.CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("after %s: %v: %s", command, err, out)
		}
	}
}
