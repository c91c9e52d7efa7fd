package sys

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
)

func TestMain(m *testing.M) {
	switch testenv.Role() {
	case "futex":
		RobustFutex(sharedWord(os.Args[len(os.Args)-1]))
		time.Sleep(time.Minute)
	case "futexs":
		keepSomeRobustFutexs(os.Args[len(os.Args)-1])
		time.Sleep(time.Minute)
	case "mlockall":
		runtime.LockOSThread()
		if err := mapUnderMlockall(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	default:
		m.Run()
	}
}
