package rdma_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/rdma"
	"github.com/mcapool/mcapool/registry"
)

func errOf[T any](_ T, err error) error { return err }

// configure opens a pool from settings such as "components=sm registrar=rdma".
// MPOOL_RDMA_DEVICE chooses the device unless they do.
func configure(settings string, options ...registry.Option) (mpool.Mpool, error) {
	sources := []config.Source{config.Env()}
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		sources = append(sources, config.Set("mpool."+key, value))
	}
	cfg, err := config.Load(sources...)
	if err != nil {
		return nil, err
	}
	return registry.Open(cfg, "", options...)
}

func TestWithoutTheDeviceAListFallsBackAndARegistrarDoesNot(t *testing.T) {
	testenv.WantError(t, errOf(rdma.Open(rdma.Options{Device: "absent"})), mpool.ErrUnavailable)
	testenv.WantError(t, errOf(configure("components=anon registrar=rdma rdma.device=absent")), mpool.ErrUnavailable, "registrar rdma")

	pool, err := configure("components=rdma,anon rdma.device=absent")
	testenv.Must(t, err)
	testenv.WantError(t, errOf(rdma.ProtectionDomain(pool)), errors.ErrUnsupported, "registrar")
	testenv.Must(t, pool.Finalize())
}

func TestARegistrarThatCannotMakeKeysIsRefused(t *testing.T) {
	for word, r := range map[string]base.Registrar{"mlock": base.Mlock(), "nil protection domain": rdma.Registrar(nil)} {
		testenv.WantError(t, errOf(rdma.Open(rdma.Options{Pool: base.Options{Registrar: r}})), mpool.ErrInvalid, word)
	}
	pool, err := anon.Open(anon.Options{Pool: base.Options{Registrar: rdma.Registrar(nil)}})
	testenv.Must(t, err)
	testenv.WantError(t, errOf(pool.Alloc(1, 0)), mpool.ErrInvalid, "nil protection domain")
	testenv.Must(t, pool.Finalize())
	testenv.WantError(t, errOf(rdma.ProtectionDomain(nil)), mpool.ErrInvalid)
}
