package plugin

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
)

func TestAProvidersBareErrnoIsGivenItsLimit(t *testing.T) {
	testenv.WantError(t, withRemedy(unix.EMFILE), unix.EMFILE, "ulimit -n")
	testenv.InOwnProcess(t, func() {
		var was unix.Rlimit
		testenv.Must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &was))
		testenv.Must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 4 << 20, Max: was.Max}))
		err := withRemedy(unix.EFBIG)
		testenv.Must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &was))
		testenv.WantError(t, err, unix.EFBIG, "ulimit -f", "4 MiB")
	})
}
