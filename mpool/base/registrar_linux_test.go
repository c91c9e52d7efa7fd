package base_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// smallPins refuses any pin of more than 256 KiB.
type smallPins struct{ refusal error }

func (r smallPins) Pin(mem []byte, _ mpool.Access) (base.Pinned, error) {
	if len(mem) > 256<<10 {
		return base.Pinned{}, r.refusal
	}
	return base.Pinned{}, nil
}

func (smallPins) Unpin(base.Pinned) error { return nil }

func TestARegistrarsBareENOMEMIsAShortage(t *testing.T) {
	p, err := base.New(base.Anonymous(), base.Spec{}, base.Options{Registrar: smallPins{syscall.ENOMEM}})
	testenv.Must(t, err)
	b, err := p.Alloc(100, 0) // for which the pool asks for a smaller region
	testenv.Must(t, errors.Join(err, p.Free(b)))
	_, err = p.Alloc(1<<20, 0)
	testenv.WantError(t, err, mpool.ErrNoMemory, "memlock limit")
	testenv.Must(t, p.Finalize())

	invalid := fmt.Errorf("%w: %w", mpool.ErrInvalid, syscall.ENOMEM)
	p, err = base.New(base.Anonymous(), base.Spec{}, base.Options{Registrar: smallPins{invalid}})
	testenv.Must(t, err)
	if _, err = p.Alloc(100, 0); !errors.Is(err, invalid) || errors.Is(err, mpool.ErrNoMemory) {
		t.Errorf("got %v, want only the registrar's own error", err)
	}
	testenv.Must(t, p.Finalize())
}

func TestARegistrarsBareENOMEMIsBlamedOnlyOnALimitThatApplies(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		p, mem := must(base.New(base.Anonymous(), base.Spec{}, base.Options{Registrar: smallPins{syscall.ENOMEM}})), mapped(t, 1<<20)
		testenv.Must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}))
		_, err := p.Register(mem, 0)
		if exempt := unix.Mlock(mem) == nil; exempt == strings.Contains(err.Error(), "ulimit -l") {
			t.Errorf("exempt is %v, and the error is: %v", exempt, err)
		}
		testenv.LimitMemlock(t, 64<<10)
		_, err = p.Register(mem, 0)
		testenv.WantError(t, errors.Join(err, p.Finalize()), mpool.ErrNoMemory, "64 KiB", "ulimit -l")
	})
}
