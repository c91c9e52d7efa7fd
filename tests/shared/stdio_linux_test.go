package shared

import (
	"bytes"
	"errors"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/sm"
)

const logLine = "listening on port 8080\n"

// withoutStdio calls open as a daemon would, logs a line, and gets its pipes back.
func withoutStdio(open func() error) error {
	var saved [3]int
	var errs []error
	for fd := range saved {
		var err error
		saved[fd], err = syscall.Dup(fd)
		errs = append(errs, err)
	}
	for fd := range saved {
		errs = append(errs, syscall.Close(fd))
	}
	errs = append(errs, open())
	for fd, own := range saved {
		_, _ = syscall.Write(fd, []byte(logLine)) // it may well fail
		errs = append(errs, syscall.Dup3(own, fd, 0), syscall.Close(own))
	}
	return errors.Join(errs...)
}

func TestADaemonsLogLandsInNoFileOfThePool(t *testing.T) {
	for _, creates := range []bool{false, true} {
		o := fresh(t)
		if !creates {
			open(t, o)
		}
		daemon := start(t)
		daemon.do(request{Op: opDaemonize, Options: o})
		for _, path := range []string{metaPath(o), dataPath(o)} {
			if bytes.Contains(read(t, path), []byte(logLine)) {
				t.Fatalf("the line is in %s", path)
			}
		}
		wantMeeting(t, daemon, join(t, o), true)
	}
	daemon := start(t)
	daemon.do(request{Op: opDaemonize, Options: sm.Options{Backing: sm.Memfd}})
	daemon.consume(daemon.produce(opTransfer, 100, 1), 1)
	testenv.Must(t, daemon.try(request{Op: opFinalize}))
}
