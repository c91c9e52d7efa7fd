package sys

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/testenv"
)

func sharedWord(path string) *uint32 {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		panic(err)
	}
	defer func() { _ = f.Close() }()
	mem, err := MapShared(int(f.Fd()), 0, PageSize, 0)
	if err != nil {
		panic(err)
	}
	return (*uint32)(unsafe.Pointer(&mem[0]))
}

func TestARobustFutexEndsWhenItIsStoppedOrItsProcessIsKilled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "word")
	if err := os.WriteFile(path, make([]byte, PageSize), 0o600); err != nil {
		t.Fatal(err)
	}
	word := sharedWord(path)
	stop := RobustFutex(word)
	during := atomic.LoadUint32(word)
	if stop(); during == 0 || atomic.LoadUint32(word) != 0 {
		t.Fatalf("the word was %#x, then %#x", during, *word)
	}

	child := testenv.Child(t, "futex", path)
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(30 * time.Second); atomic.LoadUint32(word) == 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	_ = child.Process.Kill()
	_ = child.Wait()
	const ownerDied = 1 << 30
	if got := atomic.LoadUint32(word); got != ownerDied {
		t.Fatalf("the word is %#x after the kill", got)
	}
}

// keepSomeRobustFutexs stops the first, a middle and the last of its futexs, and adds one more.
func keepSomeRobustFutexs(path string) {
	var stops []func()
	for i := range 5 {
		stops = append(stops, RobustFutex(nthWord(path, i)))
	}
	stops[0]()
	stops[2]()
	stops[4]()
	RobustFutex(nthWord(path, 5))
}

// nthWord is in a mapping of its own, as each peer's is.
func nthWord(path string, n int) *uint32 {
	return (*uint32)(unsafe.Add(unsafe.Pointer(sharedWord(path)), 64*n))
}

func TestAKillMarksEveryRobustFutexThatWasNotStopped(t *testing.T) {
	path := filepath.Join(t.TempDir(), "words")
	testenv.Must(t, os.WriteFile(path, make([]byte, PageSize), 0o600))
	child := testenv.Child(t, "futexs", path)
	testenv.Must(t, child.Start())
	last := nthWord(path, 5)
	for deadline := time.Now().Add(30 * time.Second); atomic.LoadUint32(last) == 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	_ = child.Process.Kill()
	_ = child.Wait()
	const ownerDied = 1 << 30
	for i, want := range []uint32{0, ownerDied, 0, ownerDied, 0, ownerDied} {
		if got := atomic.LoadUint32(nthWord(path, i)); got != want {
			t.Errorf("word %d is %#x after the kill, want %#x", i, got, want)
		}
	}
}
