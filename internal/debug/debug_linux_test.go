package debug_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/debug"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

const poolSize = 4 << 20

// These give stacks names to look for.
func allocSmall(p mpool.Mpool, size int) mpool.Buffer { return must(p.Alloc(size, 0)) }
func allocLarge(p mpool.Mpool) mpool.Buffer           { return must(p.Alloc(100_000, 0)) }
func release(p mpool.Mpool, b mpool.Buffer) error     { return p.Free(b) }
func receive(p mpool.Mpool, h mpool.Handle) mpool.Buffer {
	return must(mpool.Import(p, h))
}

func scribble(b mpool.Buffer, offset int) { unsafe.Slice(&b.Bytes()[0], offset+1)[offset] = 7 }

func want(t *testing.T, err, kind error, pattern string) {
	t.Helper()
	if !errors.Is(err, kind) || !regexp.MustCompile("(?s)"+pattern).MatchString(err.Error()) {
		t.Fatalf("got %v\nwant %v that matches %s", err, kind, pattern)
	}
}

// eachKind runs f on each kind of pool, and checks that no block was lost.
func eachKind(t *testing.T, f func(*testing.T, mpool.Mpool)) {
	run := func(name string, p mpool.Mpool) {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() { ok(t, p.Finalize()) })
			f(t, p)
			ok(t, p.Free(must(p.Alloc(poolSize, 0))))
		})
	}
	for name, options := range privateKinds {
		run(name, must(anon.Open(anon.Options{Size: poolSize, Pool: options})))
	}
	run("sm", join(segment(t, poolSize), true))
}

func TestThereIsNoDecoratorUnlessAskedFor(t *testing.T) {
	p := must(anon.Open(anon.Options{}))
	if _, bare := p.(*heap.Heap); !bare {
		t.Errorf("the pool is a %T", p)
	}
	ok(t, p.Finalize())
}

func TestComponentsFindTheirStateThroughTheDecorator(t *testing.T) {
	p := join(segment(t, poolSize), true)
	if _, wrapped := p.(*debug.Pool); !wrapped || base.RegistrarOf(p) == nil {
		t.Errorf("the pool is a %T with the registrar %v", p, base.RegistrarOf(p))
	}
	ok(t, errors.Join(sm.Export(p, exec.Command("true")), p.Finalize()))
}

func TestLeaksAreGroupedByStackLargestFirst(t *testing.T) {
	options := segment(t, poolSize)
	p, sender := join(options, true), join(options, false)
	for range 3 {
		allocSmall(p, 100)
	}
	allocLarge(p)
	ok(t, p.Free(allocSmall(p, 200_000)))
	receive(p, must(mpool.Transfer(sender, allocSmall(sender, 2048))))
	want(t, p.Finalize(), mpool.ErrLeak, `5 buffers.*100000 bytes \S+ KiB\) in 1 buffer allocated at:\s+\S+allocLarge\s+\S+_test.go:\d+`+
		`.*2 KiB in 1 buffer imported at:\s+\S+receive.*300 bytes in 3 buffers allocated at:\s+\S+allocSmall`)
	ok(t, sender.Finalize())
}

func TestFreeReportsAnOverrunWithBothStacks(t *testing.T) {
	eachKind(t, func(t *testing.T, p mpool.Mpool) {
		for _, size := range []int{1, 64, 1000, 4096, 1 << 20} {
			for _, offset := range []int{size, size + 15} {
				b := allocSmall(p, size)
				scribble(b, offset)
				want(t, release(p, b), mpool.ErrCorrupt, fmt.Sprintf(`overrun.*offset %d,.*allocated at:\s+\S+allocSmall.*freed at:\s+\S+release`, offset))
			}
		}
	})
}

func TestReallocReportsAnOverrunOnceAndMovesTheGuard(t *testing.T) {
	eachKind(t, func(t *testing.T, p mpool.Mpool) {
		b := allocSmall(p, 100)
		for _, size := range []int{90, 110, 128, 70_000, 10} {
			scribble(b, len(b.Bytes()))
			_, err := p.Realloc(b, size)
			want(t, err, mpool.ErrCorrupt, fmt.Sprintf("offset %d,", len(b.Bytes())))
			b = must(p.Realloc(b, size))
		}
		ok(t, p.Free(b))
	})
}

func TestTransferAndFinalizeReportOverruns(t *testing.T) {
	p := join(segment(t, poolSize), true)
	b := allocSmall(p, 64)
	scribble(b, 64)
	_, err := mpool.Transfer(p, b)
	want(t, err, mpool.ErrCorrupt, "Transfer found 0x07 at offset 64,")
	scribble(receive(p, must(mpool.Transfer(p, b))), 65)
	want(t, p.Finalize(), mpool.ErrCorrupt, "Finalize found 0x07 at offset 65,.*imported at")
}

func TestAWriteAfterFreeIsReportedWithBothStacks(t *testing.T) {
	const report = `write after free.*offset 42 of.*allocated at:\s+\S+allocSmall.*freed at:\s+\S+release`
	eachKind(t, func(t *testing.T, p mpool.Mpool) {
		for _, size := range []int{100, 5000, 600_000} {
			for _, find := range []func() error{
				func() error { return mpool.Trim(p) },
				func() (err error) {
					for i := 0; i < 5000 && err == nil; i++ {
						err = p.Free(must(p.Alloc(size, 0)))
					}
					return err
				},
			} {
				b := allocSmall(p, size)
				ok(t, release(p, b))
				if !bytes.Equal(b.Bytes(), bytes.Repeat([]byte{0xdd}, size)) {
					t.Fatal("the freed buffer is not poisoned")
				}
				scribble(b, 42)
				want(t, find(), mpool.ErrCorrupt, report)
			}
		}
	})
}

func TestAWriteToWhereReallocMovedFromIsReported(t *testing.T) {
	eachKind(t, func(t *testing.T, p mpool.Mpool) {
		for _, sizes := range [][]int{{100, 100_000}, {100_000, 100}, {7000, 4200, 3000}} {
			var old, b mpool.Buffer
			for _, size := range sizes {
				old, b = b, must(p.Realloc(b, size))
			}
			scribble(old, 1)
			want(t, mpool.Trim(p), mpool.ErrCorrupt, "write after free.*reallocated at")
			ok(t, p.Free(b))
		}
	})
}

func TestADoubleFreeNamesTheFirst(t *testing.T) {
	eachKind(t, func(t *testing.T, p mpool.Mpool) {
		b := allocSmall(p, 100)
		ok(t, release(p, b))
		want(t, p.Free(b), mpool.ErrStale, `allocSmall.*freed at:\s+\S+release`)
	})
}

func TestOnlyTheLastHoldPoisons(t *testing.T) {
	options := segment(t, poolSize)
	p, peer := join(options, true), join(options, true)
	b := allocSmall(p, 100)
	b.Bytes()[0] = 1
	view := receive(peer, must(mpool.Share(p, b)))
	for _, step := range []struct {
		holder mpool.Mpool
		hold   mpool.Buffer
		want   byte
	}{{p, b, 1}, {peer, view, 0xdd}} {
		ok(t, step.holder.Free(step.hold))
		if got := view.Bytes()[0]; got != step.want {
			t.Errorf("the block starts with %#x, want %#x", got, step.want)
		}
	}
	ok(t, errors.Join(p.Finalize(), peer.Finalize()))
}

func TestAPeerMayHaveAQuarantinedBlockWithoutBlame(t *testing.T) {
	options := segment(t, poolSize)
	p, peer := join(options, true), join(options, false)
	ok(t, p.Free(allocLarge(p)))
	all := allocSmall(peer, poolSize)
	clear(all.Bytes())
	ok(t, peer.Free(all))
	ok(t, errors.Join(p.Finalize(), peer.Finalize()))
}

func TestTheQuarantineDoesNotStarveAWaiter(t *testing.T) {
	eachKind(t, func(t *testing.T, p mpool.Mpool) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		b, done := allocLarge(p), make(chan error)
		go func() {
			all, err := mpool.AllocContext(ctx, p, poolSize, 0)
			done <- errors.Join(err, p.Free(all))
		}()
		time.Sleep(20 * time.Millisecond)
		ok(t, errors.Join(p.Free(b), <-done))
		if n := must(mpool.StatsOf(p)).Refusals; n != 0 {
			t.Errorf("Stats has %d refusals", n)
		}
	})
}
