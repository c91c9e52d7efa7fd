package main

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func sendOne(t *testing.T, o sm.Options, size int) (mpool.Mpool, mpool.Handle) {
	t.Helper()
	o.Name, o.Size = "p", 1<<20
	pool, err := sm.Open(o)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = pool.Finalize() })
	b, err := pool.Alloc(size, 0)
	testenv.Must(t, err)
	h, err := mpool.Transfer(pool, b)
	testenv.Must(t, err)
	return pool, h
}

func TestTransfersAreListedAndDroppedWhilePeersRun(t *testing.T) {
	dir := t.TempDir()
	pool, old := sendOne(t, sm.Options{Dir: dir}, 512<<10)
	time.Sleep(20 * time.Millisecond)
	leaver, young := sendOne(t, sm.Options{Dir: dir, TransitTTL: time.Hour}, 512<<10)
	testenv.Must(t, leaver.Finalize())

	in(t, dir, "transfers", "p").exits(0).says(fmt.Sprintf(`^%d +alive +512 KiB +\S+ +- +%v\n%[1]d +left +512 KiB +\S+ +(59m|1h)\S+ +%[3]v$`, os.Getpid(), old, young))
	rows := decoded[[]transferJSON](t, in(t, dir, "transfers", "p", "--json").exits(0))
	if len(rows) != 2 || rows[0].AgeSeconds < rows[1].AgeSeconds+0.015 || rows[0].AgeSeconds > patience.Seconds() {
		t.Errorf("%+v", rows)
	}
	in(t, dir, "drop", "p").exits(2).says("--all")
	in(t, dir, "drop", "p", "--all", "--killed").exits(2)
	in(t, dir, "drop", "p", "--pid", "0").exits(2)
	for _, filter := range []string{"--killed", "--pid=1", "--older-than=1h"} {
		in(t, dir, "drop", "p", "--json", filter).exits(0).says(`^\[\]$`)
	}

	drop := in(t, dir, "drop", "p", "--pid", fmt.Sprint(os.Getpid())).start()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := mpool.AllocContext(ctx, pool, 1<<20, 0)
	testenv.Must(t, err)
	drop.exits(0).says(old.String(), young.String())
	_, err = mpool.Import(pool, old)
	testenv.WantError(t, err, mpool.ErrStale)
	in(t, dir, "ls", "--json").exits(0).says(`"transit_expiries": 2`)
	in(t, dir, "check", "p").exits(0)
}

func TestAKilledSendersTransfersAreShownAsItsOwn(t *testing.T) {
	dir := t.TempDir()
	pool, _ := sendOne(t, sm.Options{Dir: dir}, 100)
	sender := mpoolctl(t)
	sender.Env = append(sender.Env, asSender+"="+dir)
	sender.exits(0)
	killed := fmt.Sprintf(`^%d +killed +200 B`, sender.Process.Pid)
	in(t, dir, "transfers", "p").exits(0).says(killed)
	_, err := mpool.StatsOf(pool) // recovers it
	testenv.Must(t, err)
	in(t, dir, "drop", "p", "--killed").exits(0).says(killed)
	in(t, dir, "ls", "--json").exits(0).says(`"transit_bytes": 100`)
}

// asSender makes the test binary transfer a buffer in that directory, and end without Finalize.
const asSender = "TEST_AS_SENDER"

func sendAndExit(dir string) {
	pool, err := sm.Open(sm.Options{Name: "p", Dir: dir})
	if err != nil {
		panic(err)
	}
	b, _ := pool.Alloc(200, 0) // Transfer reports a failure
	if _, err := mpool.Transfer(pool, b); err != nil {
		panic(err)
	}
}

func TestTopDoesNotShowExpiredTransfersAsLive(t *testing.T) {
	dir := t.TempDir()
	sendOne(t, sm.Options{Dir: dir, TransitTTL: time.Nanosecond}, 1<<20)
	time.Sleep(20 * time.Millisecond)
	in(t, dir, "top", "p").exits(0).says(`^live +0 B, buffers: 0, in transit: 0, expired: 1`, `^free +1 MiB`)
	in(t, dir, "transfers", "p", "--json").exits(0).says(`^\[\]$`)
}
