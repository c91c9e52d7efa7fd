package proc

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestEachBubbleHasItsOwnName(t *testing.T) {
	seen := map[Bubble]bool{0: true}
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			mine, childs := CurrentBubble(), make(chan Bubble)
			go func() { childs <- CurrentBubble() }()
			if child := <-childs; seen[mine] || child != mine {
				t.Errorf("the bubble is %d, and %d to a goroutine in it, after %v", mine, child, seen)
			}
			seen[mine] = true
		})
	}
	if b := CurrentBubble(); b != 0 {
		t.Errorf("outside, the bubble is %d", b)
	}
}

func TestABubbleCanReachTheMachinesClockAndTheOutside(t *testing.T) {
	before := time.Now()
	synctest.Test(t, func(t *testing.T) {
		Sleep(2 * time.Millisecond)
		if passed := Now().Sub(before); passed < time.Millisecond {
			t.Errorf("%v have passed", passed)
		}
		where := CurrentBubble()
		if Outside(func() { where = CurrentBubble() }); where != 0 {
			t.Errorf("Outside ran in bubble %d", where)
		}
	})
}
