package plugin

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
)

func TestAProvidersBareErrnoIsGivenItsLimit(t *testing.T) {
	testenv.WantError(t, withRemedy(unix.EMFILE), unix.EMFILE, "ulimit -n")
	testenv.InOwnProcess(t, func() {
		restore := testenv.LowerLimit(t, unix.RLIMIT_FSIZE, 4<<20)
		err := withRemedy(unix.EFBIG)
		restore()
		testenv.WantError(t, err, unix.EFBIG, "ulimit -f", "4 MiB")
	})
}
