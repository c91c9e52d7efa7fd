//go:build !linux

package segment

import (
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

func TestSegmentsAreUnavailableOffLinux(t *testing.T) {
	_, err := Create(Options{DataSize: 1})
	wantError(t, err, mpool.ErrUnavailable, "Linux")
	_, err = Adopt(nil, Options{})
	wantError(t, err, mpool.ErrUnavailable, "Linux")
	_, err = Attach(fixtures["testdata/v1-file.descriptor"])
	wantError(t, err, mpool.ErrUnavailable, "Linux")
}
