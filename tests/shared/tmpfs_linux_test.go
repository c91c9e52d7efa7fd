package shared

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// inDocker runs body where /dev/shm is a tmpfs of 64 MiB.
func inDocker(t *testing.T, body func()) {
	t.Helper()
	testenv.WithPrivateMounts(t, func() {
		testenv.Must(t, syscall.Mount("shm", "/dev/shm", "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, "size=65536k"))
		body()
	})
}

// fillDevShm leaves the given room, and returns the file that takes the rest.
func fillDevShm(t *testing.T, room int) string {
	t.Helper()
	path := filepath.Join("/dev/shm", "ballast")
	testenv.WantError(t, os.WriteFile(path, make([]byte, 65*mib), 0o600), syscall.ENOSPC)
	info, err := os.Stat(path)
	testenv.Must(t, err)
	testenv.Must(t, os.Truncate(path, info.Size()-int64(room)))
	return path
}

func TestTheDefaultPoolFitsDocker(t *testing.T) {
	inDocker(t, func() {
		pool := open(t, sm.Options{})
		wantRoom(t, pool, 32*mib)
		testenv.Must(t, pool.Finalize())
		wantEmpty(t, "/dev/shm")
	})
}

func TestAPoolTooLargeForDockerIsRefusedAtOpen(t *testing.T) {
	inDocker(t, func() {
		testenv.WantError(t, refusal(sm.Options{Size: 1 << 30}), mpool.ErrNoMemory, "/dev/shm", "sm.size is 1 GiB", "64.0 MiB) left", "--shm-size")
		testenv.WantError(t, refusal(sm.Options{Size: 64 * mib}), mpool.ErrNoMemory, "/dev/shm", "sm.size is 64 MiB", "left")
		wantEmpty(t, "/dev/shm")
	})
}

func TestAPoolTooLargeForDockerIsRefusedAtAllocOnDemand(t *testing.T) {
	inDocker(t, func() {
		pool := open(t, sm.Options{Size: 1 << 30, OnDemand: true})
		_, err := pool.Alloc(100*mib, 0)
		testenv.WantError(t, err, mpool.ErrNoMemory, "/dev/shm", "100 MiB", "left")
		if info := new(syscall.Statfs_t); syscall.Statfs("/dev/shm", info) != nil || info.Bavail < info.Blocks/2 {
			t.Errorf("the refused request left %d of %d pages free", info.Bavail, info.Blocks)
		}
		held, err := exhaust(t, pool, mib)
		testenv.WantError(t, err, mpool.ErrNoMemory, "/dev/shm", "sm.size is 1 GiB", "left")
		if len(held) < 55 {
			t.Errorf("only %d MiB of 64 were granted", len(held))
		}
	})
}

func TestOpenOnANearlyFullFileSystemLeavesNothing(t *testing.T) {
	inDocker(t, func() {
		for _, room := range []int{0, os.Getpagesize(), 2 * os.Getpagesize()} {
			ballast := fillDevShm(t, room)
			for _, onDemand := range []bool{false, true} {
				testenv.WantError(t, refusal(sm.Options{OnDemand: onDemand}), mpool.ErrNoMemory, "/dev/shm", "32 MiB", "left")
			}
			testenv.Must(t, os.Remove(ballast))
			wantEmpty(t, "/dev/shm")
		}
	})
}

func TestAFileSystemFilledAfterOpenRaisesNoSIGBUS(t *testing.T) {
	for name, onDemand := range map[string]bool{"open": false, "demand": true} {
		t.Run(name, func(t *testing.T) {
			inDocker(t, func() {
				o := sm.Options{Name: "pool", Size: 8 * mib, OnDemand: onDemand}
				pool, victim := open(t, o), join(t, o)
				h := victim.produce(opTransfer, 64, 6)
				victim.produce(opShare, mib, 6)
				ballast := fillDevShm(t, 0)

				victim.kill()
				join(t, o).consume(h, 6)
				for _, size := range []int{64, 1000, 4096, mib} {
					useEveryBlock(t, pool, size)
				}
				if !onDemand {
					wantRoom(t, pool, o.Size)
				}
				testenv.Must(t, mpool.Trim(pool))
				testenv.Must(t, os.Remove(ballast))
				ballast = fillDevShm(t, 0)
				useEveryBlock(t, pool, 4096)

				testenv.Must(t, os.Remove(ballast))
				wantRoom(t, pool, o.Size)
			})
		})
	}
}

// useEveryBlock touches all the data and metadata that the pool will grant.
func useEveryBlock(t *testing.T, pool mpool.Mpool, size int) {
	t.Helper()
	held, _ := exhaust(t, pool, size)
	for _, b := range held {
		if _, err := mpool.Share(pool, b); err != nil {
			testenv.WantError(t, err, mpool.ErrNoMemory)
			break
		}
	}
	if s := stats(t, pool); s.LiveBuffers != int64(len(held)) {
		t.Errorf("%d live buffers, want %d", s.LiveBuffers, len(held))
	}
	for _, b := range held {
		testenv.Must(t, pool.Free(b))
	}
}
