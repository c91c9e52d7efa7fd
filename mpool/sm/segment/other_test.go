//go:build !linux

package segment

import (
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func TestSegmentsAreUnavailableOffLinux(t *testing.T) {
	_, err := Create(Options{DataSize: 1})
	testenv.WantError(t, err, mpool.ErrUnavailable, "Linux")
	_, err = Adopt(nil, Options{})
	testenv.WantError(t, err, mpool.ErrUnavailable, "Linux")
	_, err = Attach(fixtures["testdata/v1-file.descriptor"])
	testenv.WantError(t, err, mpool.ErrUnavailable, "Linux")
}
