package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/mcapool/mcapool/internal/testenv"
)

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

// printsDigestOf wants both sides to agree with sha256sum.
func (r *run) printsDigestOf(path string) *run {
	r.t.Helper()
	out, err := exec.Command(testenv.Program(r.t, "sha256sum", "coreutils"), path).Output()
	testenv.Must(r.t, err)
	digest := strings.TrimPrefix(strings.Fields(string(out))[0], `\`)
	return r.says(`^producer +`+digest+`$`, `^consumer +`+digest+`$`, `^moved .*iB/s`)
}

func TestDemoPrintsTheDigestThatSha256sumPrints(t *testing.T) {
	toolDir, err := exec.Command("go", "env", "GOTOOLDIR").Output()
	testenv.Must(t, err)
	large := writeFile(t, "large", randomBytes(10<<20+1))
	for _, c := range []struct{ name, file, flags string }{
		{"an empty file", writeFile(t, "empty", nil), ""},
		{"one byte", writeFile(t, "byte", []byte{0}), ""},
		{"whole chunks", writeFile(t, "whole", randomBytes(2<<20)), ""},
		{"the Go compiler", filepath.Join(strings.TrimSpace(string(toolDir)), "compile"), ""},
		{"a file that claims to be empty", "/proc/version", ""},
		{"ten times the pool", large, "--mca mpool_sm_size 1M"},
		{"a tiny pool", large, "--mca mpool_sm_size=64K"},
	} {
		t.Run(c.name, func(t *testing.T) {
			mpoolctl(t, append(strings.Fields("demo "+c.flags), c.file)...).
				exits(0).says(`^pool +sm\b`, `to process \d+`).printsDigestOf(c.file).leavesNothing()
		})
	}
}

func TestDemoGeneratesInputWithoutAFile(t *testing.T) {
	r := mpoolctl(t, "demo").exits(0).says(`^producer +[0-9a-f]{64}$`, `^moved +256 MiB`).leavesNothing()
	if r.stderr.String() != "" {
		t.Errorf("it wrote to a standard error that is no terminal: %q", &r.stderr)
	}
}

func TestDemoReadsAPipe(t *testing.T) {
	data := randomBytes(3<<20 + 5)
	r := mpoolctl(t, "demo", "/dev/stdin")
	r.Stdin = bytes.NewReader(data)
	r.exits(0).printsDigestOf(writeFile(t, "copy", data)).leavesNothing()
}

func TestDemoUsesGoroutinesOnAPoolThatCannotBeShared(t *testing.T) {
	file := writeFile(t, "input", randomBytes(10<<20+1))
	flat := writeFile(t, "mca.conf", []byte("mpool = anon\n"))
	named := writeFile(t, "pools.yaml", []byte("pools:\n  frames:\n    components: anon\n"))
	for name, c := range map[string]struct{ args, env []string }{
		"by --mca":          {args: []string{"--mca", "mpool", "anon"}},
		"with a small cap":  {args: []string{"--mca", "mpool", "anon", "--mca", "mpool_anon_size", "1M"}},
		"by exclusion":      {args: []string{"--mca", "mpool", "^sm"}},
		"by a file":         {args: []string{"--config", flat}},
		"by a named pool":   {args: []string{"--config", named, "--pool", "frames"}},
		"by a variable":     {env: []string{"MPOOL_COMPONENTS=anon"}},
		"by MPOOL_CONFIG":   {env: []string{"MPOOL_CONFIG=" + flat}},
		"by an inheritance": {args: []string{"--config", writeFile(t, "p.yaml", []byte("mpool: {components: anon}\npools: {a: {anon: {size: 4M}}}")), "--pool", "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := mpoolctl(t, append([]string{"demo", file}, c.args...)...)
			r.Env = append(r.Env, c.env...)
			r.exits(0).says(`^pool +anon\b`, `cannot be shared`, `goroutines`).printsDigestOf(file).leavesNothing()
		})
	}
}

func TestDemoRefusesBadInput(t *testing.T) {
	dir := t.TempDir()
	for name, c := range map[string]struct {
		args   []string
		status int
		says   string
	}{
		"a missing file":      {[]string{dir + "/gone"}, exitFailure, "gone: no such file"},
		"a directory":         {[]string{dir}, exitFailure, "is a directory"},
		"an unreadable file":  {[]string{"/proc/self/mem"}, exitFailure, "input/output error"},
		"a missing config":    {[]string{"--config", dir + "/gone.yaml"}, exitFailure, "gone.yaml"},
		"a misspelt key":      {[]string{"--mca", "mpool_sm_sise", "1M"}, exitFailure, `sm[._]size`},
		"a bad value":         {[]string{"--mca", "mpool_sm_size", "plenty"}, exitFailure, "plenty"},
		"a misspelt pool":     {[]string{"--mca", "pools.frames.components", "sm", "--pool", "frame"}, exitFailure, `did you mean "frames"`},
		"a key with no value": {[]string{"--mca", "mpool"}, exitUsage, "a key and a value"},
		"two files":           {[]string{"a", "b"}, exitUsage, "--help"},
	} {
		t.Run(name, func(t *testing.T) {
			mpoolctl(t, append([]string{"demo"}, c.args...)...).exits(c.status).says(c.says).leavesNothing()
		})
	}
}

func TestEscapeSequencesInArgumentsStayText(t *testing.T) {
	const name = "a\x1b[2Jb"
	for status, runs := range map[int][][]string{
		0:           {{"demo", writeFile(t, name, nil)}, {"info", "--config", writeFile(t, name+".conf", []byte("mpool = sm"))}},
		exitFailure: {{"demo", name}, {"info", "--mca", "mpool", name}},
		exitUsage:   {{name}, {"demo", "--" + name}},
	} {
		for _, args := range runs {
			r := mpoolctl(t, args...).exits(status).says(`(?i)a\\x1b\[2Jb`)
			if text := r.stdout.String() + r.stderr.String(); strings.Contains(text, "\x1b") {
				t.Errorf("%q printed a raw escape: %q", args, text)
			}
		}
	}
}

func TestDemoDrawsAndErasesAProgressBarAtATerminal(t *testing.T) {
	screen, terminal, err := pty.Open()
	testenv.Must(t, err)
	defer func() { testenv.Must(t, screen.Close()) }()
	r := mpoolctl(t, "demo", writeFile(t, "input", randomBytes(4<<20)))
	r.Env = append(r.Env, "TERM=xterm")
	r.Stderr = terminal
	r.start()
	testenv.Must(t, terminal.Close())
	drawn, _ := io.ReadAll(screen) // Linux ends a terminal's output with EIO.
	r.exits(0)
	frames := strings.Split(strings.TrimSuffix(string(drawn), "\r"), "\r")
	if !bytes.Contains(drawn, []byte("100%")) || strings.TrimSpace(frames[len(frames)-1]) != "" {
		t.Errorf("the terminal got %q", drawn)
	}
}

func TestDemoCleansUpWhenNobodyReadsItsOutput(t *testing.T) {
	reader, writer, err := os.Pipe()
	testenv.Must(t, err)
	testenv.Must(t, reader.Close())
	r := mpoolctl(t, "demo", os.DevNull)
	r.Stdout = writer
	r.exits(exitFailure).says("broken pipe").leavesNothing()
	testenv.Must(t, writer.Close())
}

func TestDemoReadsItsConfigFromAPipe(t *testing.T) {
	r := mpoolctl(t, "demo", "--config", "/dev/stdin", os.DevNull)
	r.Stdin = strings.NewReader("mpool_sm_size = 2M\n")
	r.exits(0).says(`^pool +sm, 2 MiB$`).leavesNothing()
}

func TestDemoNamesTheComponentThatOpened(t *testing.T) {
	file := writeFile(t, "p.yaml", []byte("mpool: {components: [sm, anon], sm: {name: gone, create: no}}"))
	mpoolctl(t, "demo", "--config", file, os.DevNull).
		exits(0).says(`^pool +anon\b`, `^note +sm was passed over: .*"gone"`).leavesNothing()
}

func TestDemoSaysWhichSettingsItsOwnSegmentLacks(t *testing.T) {
	file := writeFile(t, "p.conf", []byte("mpool_sm_create = no\nmpool_sm_persist = yes\n"))
	mpoolctl(t, "demo", "--config", file, os.DevNull).
		exits(0).says(`^note +sm.create = no .*p.conf:1.* set sm.name`, `^note +sm.persist = yes .*p.conf:2`).leavesNothing()

	r := mpoolctl(t, "demo", "--mca", "mpool_sm_persist", "off", os.DevNull).exits(0)
	if strings.Contains(r.stdout.String(), "note") {
		t.Errorf("a setting that was applied got a note:\n%s", &r.stdout)
	}
}
