package store_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestAFullFileSystemRefusesOnlyPut(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		dir := t.TempDir()
		testenv.Must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m"))
		t.Cleanup(func() { testenv.Must(t, syscall.Unmount(dir, 0)) })
		s := &segment{t, sm.Options{Dir: dir, Name: "names", Size: 4 * mib}}
		a, b := s.join(), s.join()
		ballast := filepath.Join(dir, "ballast")
		s.fails(os.WriteFile(ballast, make([]byte, 8*mib), 0o600), syscall.ENOSPC)
		name := func(n int) string { return strconv.Itoa(n) + strings.Repeat("x", n%200) }
		const names = 800
		refusals := 0
		for n := 0; n < names; {
			x, err := a.pool.Alloc(1, 0)
			if err == nil {
				x.Bytes()[0] = 'x'
				err = a.Put(name(n), x, []byte("x"))
			}
			if a.ok(a.pool.Free(x)); err == nil {
				b.gets("x")(b.Get(name(n)))
				n++
				continue
			}
			a.fails(err, mpool.ErrNoMemory)
			a.wantLive(int64(n))
			refusals++
			a.ok(os.Truncate(ballast, must(os.Stat(ballast)).Size()-int64(os.Getpagesize())))
		}
		late := s.join()
		for n := range names {
			late.ok(late.Delete(name(n)))
		}
		late.wantLive(0)
		if report, err := s.inspect(); refusals == 0 || err != nil || report.Problems != nil {
			t.Errorf("after %d refusals, the checker says: %q, %v", refusals, report.Problems, err)
		}
	})
}
