package store_test

import (
	"errors"
	"os/exec"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestAHandleThatABackupUndidFitsNoLaterBlock(t *testing.T) {
	cp := testenv.Program(t, "cp", "coreutils")
	for keeper, keep := range map[string]func(peer) error{
		"name": func(p peer) error { return p.Put("k", mpool.Buffer{}, nil) },
		"message": func(p peer) error {
			return must(queue.OpenSender(p.pool, "q", queue.Options{})).TrySend(mpool.Buffer{}, nil)
		},
	} {
		t.Run(keeper, func(t *testing.T) {
			original, restored := newSegment(t, sm.Options{}), newSegment(t, sm.Options{})
			a := original.join()
			a.ok(errors.Join(keep(a), a.pool.Finalize()))
			a.ok(exec.Command(cp, "-a", original.options.Dir+"/.", restored.options.Dir).Run())

			a, b := original.join(), restored.join()
			undone, later := a.buffer("undone"), b.buffer("later")
			handle := must(mpool.Share(a.pool, undone))
			must(mpool.Share(b.pool, later))
			got, err := mpool.Import(b.pool, handle)
			if !errors.Is(err, mpool.ErrStale) {
				t.Errorf("the handle gives %q and the error %v", got.Bytes(), err)
			}
			a.ok(errors.Join(a.pool.Free(undone), b.pool.Free(later), b.pool.Free(got)))
		})
	}
}
