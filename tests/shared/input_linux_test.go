package shared

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestBadOptionsAreRefusedByName(t *testing.T) {
	dir := fresh(t).Dir
	for _, c := range []struct {
		options sm.Options
		word    string
	}{
		{sm.Options{Name: "a/b"}, "sm.name"},
		{sm.Options{Name: ".."}, "sm.name"},
		{sm.Options{Name: "../up"}, "sm.name"},
		{sm.Options{Name: "a\x00b"}, `"a\x00b"`},
		{sm.Options{Name: "\x1b[2J"}, `"\x1b[2J"`},
		{sm.Options{Name: strings.Repeat("n", 201)}, "200"},
		{sm.Options{Size: -1}, "sm.size"},
		{sm.Options{Size: 1 << 50}, "sm.size"},
		{sm.Options{Mode: 0o400}, "sm.mode"},
		{sm.Options{Mode: 660}, "sm.mode"},
		{sm.Options{Group: "no such group"}, "sm.group"},
		{sm.Options{TransitTTL: -time.Second}, "sm.transit_ttl"},
		{sm.Options{Backing: "tape"}, "sm.backing"},
		{sm.Options{Backing: sm.Memfd, Persist: true}, "sm.persist"},
		{sm.Options{Backing: sm.Memfd, AttachOnly: true}, "sm.create"},
	} {
		c.options.Dir = dir
		testenv.WantError(t, refusal(c.options), mpool.ErrInvalid, c.word)
	}
	testenv.WantError(t, refusal(sm.Options{Dir: filepath.Join(dir, "missing")}), mpool.ErrInvalid, "sm.dir", "missing")
	wantEmpty(t, dir)

	file := filepath.Join(dir, "file")
	testenv.Must(t, os.WriteFile(file, nil, 0o600))
	testenv.WantError(t, refusal(sm.Options{Dir: file}), mpool.ErrInvalid, "sm.dir", file)
}

// abandoned returns a segment whose only peer was killed.
func abandoned(t *testing.T, persist bool) sm.Options {
	t.Helper()
	o := fresh(t)
	o.Size, o.MaxSize, o.Persist = mib, mib, persist // tests read its files whole
	join(t, o).kill()
	return o
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return content
}

// wantUntouched checks that Open refuses a metadata file and leaves it as it is.
func wantUntouched(t *testing.T, o sm.Options, meta []byte, words ...string) {
	t.Helper()
	testenv.Must(t, os.WriteFile(metaPath(o), meta, 0o600))
	testenv.WantError(t, refusal(o), mpool.ErrCorrupt, append(words, metaPath(o))...)
	if _, err := os.Stat(dataPath(o)); err != nil || !bytes.Equal(read(t, metaPath(o)), meta) {
		t.Fatalf("the refused segment was changed (error: %v)", err)
	}
}

func TestBadMetadataIsRefusedAndNeverOverwritten(t *testing.T) {
	o := abandoned(t, false)
	sound := read(t, metaPath(o))
	wantUntouched(t, o, nil, "0 bytes")
	wantUntouched(t, o, sound[:63], "63 bytes")
	wantUntouched(t, o, sound[:80], "cut")
	wantUntouched(t, o, sound[:len(sound)-1], "cut")
	wantUntouched(t, o, make([]byte, len(sound)), "not an mcapool segment")
	wantUntouched(t, o, bytes.Repeat([]byte("somebody's notes\n"), 100), "not an mcapool segment")
	newer := bytes.Clone(sound)
	newer[8] = 3
	wantUntouched(t, o, newer, "version 3", "upgrade")

	const identityPhaseAndSize = 80
	for at := range identityPhaseAndSize {
		damaged := bytes.Clone(sound)
		damaged[at] ^= 1 << (at % 8)
		wantUntouched(t, o, damaged)
	}
}

func TestAShortOrMissingDataFileIsRefused(t *testing.T) {
	o := abandoned(t, true)
	testenv.Must(t, os.Truncate(dataPath(o), mib/2))
	testenv.WantError(t, refusal(o), mpool.ErrCorrupt, dataPath(o), "512 KiB", "1 MiB")
	testenv.Must(t, os.Remove(dataPath(o)))
	testenv.WantError(t, refusal(o), mpool.ErrCorrupt, dataPath(o), "missing")
}

func TestWhateverElseIsInASegmentsPlaceIsRefusedAndKept(t *testing.T) {
	elsewhere := abandoned(t, true)
	for name, plant := range map[string]func(path, sound string) error{
		"symlink":          func(path, sound string) error { return os.Symlink(sound, path) },
		"dangling symlink": func(path, sound string) error { return os.Symlink(sound+".missing", path) },
		"directory":        func(path, _ string) error { return os.Mkdir(path, 0o700) },
		"pipe":             func(path, _ string) error { return syscall.Mkfifo(path, 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, place := range []func(sm.Options) string{metaPath, dataPath} {
				for _, o := range []sm.Options{fresh(t), abandoned(t, true)} {
					path := place(o)
					testenv.Must(t, errors.Join(os.RemoveAll(path), plant(path, place(elsewhere))))
					testenv.WantError(t, refusal(o), mpool.ErrInvalid, path)
					_, err := os.Lstat(path)
					testenv.Must(t, err)
				}
			}
		})
	}
}
