package machines

import (
	"os"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const mib = 1 << 20

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func tmpfsDir(t *testing.T) string {
	t.Helper()
	dir := must(os.MkdirTemp("/dev/shm", "mcapool-test-"))
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(dir)) })
	return dir
}

func open(t *testing.T, o sm.Options) mpool.Mpool {
	t.Helper()
	p, err := sm.Open(o)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = p.Finalize() }) // some tests leak
	return p
}

// configured takes keys and values in turn.
func configured(settings ...string) *config.Config {
	var sources []config.Source
	for i := 0; i < len(settings); i += 2 {
		sources = append(sources, config.Set("mpool."+settings[i], settings[i+1]))
	}
	return must(config.Load(sources...))
}
