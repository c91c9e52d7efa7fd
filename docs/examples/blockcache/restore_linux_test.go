// These tests use the repository's internal packages: leave this file out of a copy.

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const poolSize = 4 << 20

// openSegment opens the pool of sm.yaml.
func openSegment(dir string) (mpool.Mpool, error) {
	return sm.Open(sm.Options{Dir: dir, Name: "blockcache", Size: poolSize})
}

func segmentDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(shmfile.DefaultDir, "mcapool-test-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	t.Setenv("MPOOL_SM_DIR", dir)
	return dir
}

// A journal notes what its saver has done with each block, in a mapped file that outlasts a kill.
type journal struct {
	saver
	state []byte
}

const (
	absent = iota
	changing
	present
)

func (j journal) put(number int64, buf mpool.Buffer) error {
	j.state[number] = changing
	defer func() { j.state[number] = present }()
	return j.saver.put(number, buf)
}

func (j journal) remove(number int64) error {
	j.state[number] = changing
	defer func() { j.state[number] = absent }()
	return j.saver.remove(number)
}

// compare wants c to have what the journal says, and settles the calls that a kill cut short.
func (j journal) compare(c *cache) error {
	for number := range int64(fileBlocks) {
		b, found := c.blocks[number], byte(absent)
		if b != nil {
			found = present
		}
		if was := j.state[number]; was != changing && was != found {
			return fmt.Errorf("block %d was saved: %t, and is restored: %t", number, was == present, b != nil)
		}
		if b != nil && !bytes.Equal(b.buf.Bytes(), contents(number)) {
			return fmt.Errorf("block %d came back with the wrong contents", number)
		}
		j.state[number] = found
	}
	stats, err := mpool.StatsOf(c.pool)
	if err == nil && stats.LiveBuffers != int64(len(c.blocks)) {
		err = fmt.Errorf("%d buffers are live, for %d blocks", stats.LiveBuffers, len(c.blocks))
	}
	return err
}

// serveUntilKilled prints how many blocks it has restored, once it has checked them.
func serveUntilKilled(segments, files string) error {
	pool, poolErr := openSegment(segments)
	file, fileErr := os.Open(filepath.Join(files, "blocks"))
	states, err := os.OpenFile(filepath.Join(files, "journal"), os.O_RDWR, 0)
	if err := errors.Join(poolErr, fileErr, err); err != nil {
		return err
	}
	c := newCache(pool, file)
	state, err := syscall.Mmap(int(states.Fd()), 0, fileBlocks, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err := errors.Join(err, c.restore(fileVersion)); err != nil {
		return err
	}
	j := journal{c.saved, state}
	if c.saved, err = j, j.compare(c); err == nil {
		fmt.Println(len(c.blocks))
	}
	for err == nil {
		err = readConcurrently(c)
	}
	return err
}

func TestKilledAtRandomItComesBackWithEveryBlockAndLeaksNothing(t *testing.T) {
	segments, files := segmentDir(t), t.TempDir()
	var blocks bytes.Buffer
	must(t, writeBlocks(&blocks))
	must(t, os.WriteFile(filepath.Join(files, "blocks"), blocks.Bytes(), 0o600))
	must(t, os.WriteFile(filepath.Join(files, "journal"), make([]byte, fileBlocks), 0o600))

	// A round counts once the pool is so full that each miss evicts.
	const room = poolSize / blockSize
	random, rounds := rand.New(rand.NewPCG(1, 0)), 100
	if testing.Short() {
		rounds = 25
	}
	for kills, full := 0, 0; full < rounds; kills++ {
		if kills > 20*rounds {
			t.Fatalf("after %d kills, it has come back full only %d times", kills, full)
		}
		var stderr strings.Builder
		victim := testenv.Child(t, "victim", segments, files)
		victim.Stderr = &stderr
		stdout, err := victim.StdoutPipe()
		must(t, errors.Join(err, victim.Start()))
		if random.IntN(4) > 0 { // or else it may die while it restores
			var restored int
			if _, err := fmt.Fscanln(bufio.NewReader(stdout), &restored); err == nil && restored >= room-readers {
				full++
			}
		}
		time.Sleep(time.Duration(random.Int64N(int64(8 * time.Millisecond))))
		must(t, victim.Process.Kill())
		if err := victim.Wait(); victim.ProcessState.Exited() || stderr.Len() > 0 {
			t.Fatalf("after %d kills: %v\n%s", kills, err, &stderr)
		}
	}

	if got, err := runProgram(t, "sm.yaml"); err != nil || !strings.Contains(got, "restored: ") || !strings.Contains(got, fmt.Sprint("cached: ", room)) {
		t.Fatalf("it printed (error: %v):\n%s", err, got)
	}
	wantOnlyItsBlocks(t, segments)
}

func TestItRunsOnASharedPoolAndRestartsWarm(t *testing.T) {
	segments := segmentDir(t)
	wantRun(t, "sm.yaml", "sm")
	if got, err := runProgram(t, "sm.yaml"); err != nil || !strings.Contains(got, "\nrestored: 256 blocks\n") {
		t.Errorf("the second run printed (error: %v):\n%s", err, got)
	}
	wantOnlyItsBlocks(t, segments)
}

// wantOnlyItsBlocks restores for another version of the file. That must drop every block, and with them the segment.
func wantOnlyItsBlocks(t *testing.T, dir string) {
	t.Helper()
	if report, err := shmfile.Inspect(dir, "blockcache", true); err != nil || report.Problems != nil {
		t.Fatalf("the checker found %q (error: %v)", report.Problems, err)
	}
	pool, err := openSegment(dir)
	must(t, err)
	must(t, newCache(pool, nil).restore("another"))
	whole, err := pool.Alloc(poolSize, 0)
	must(t, errors.Join(err, pool.Free(whole), pool.Finalize()))
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (error: %v)", left, err)
	}
}
