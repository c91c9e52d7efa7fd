package sm_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/store"
)

// storedNames is names.json.
type storedNames struct {
	AreaAt int64        `json:"area_at"`
	Names  []storedName `json:"names"`
}

type storedName struct {
	Name   []byte `json:"name"`
	Header string `json:"header"`
	Size   int    `json:"size"`
	Fill   byte   `json:"fill"`
}

const beingLoaded = "being loaded"

// populateNames returns, in order, what a peer will find once this one has been killed. It gives two names to a block that is queued.
func populateNames(t *testing.T, pool mpool.Mpool, queued mpool.Buffer) []storedName {
	t.Helper()
	s := must(store.Open(pool))
	put := func(name, header string, size int) storedName {
		n := storedName{[]byte(name), header, size, name[0]}
		b := must(pool.Alloc(size, 0))
		copy(b.Bytes(), bytes.Repeat([]byte{n.Fill}, size))
		testenv.Must(t, errors.Join(s.Put(name, b, []byte(header)), pool.Free(b)))
		return n
	}
	put("replaced", "old", 100)
	put("deleted", "", 100)
	names := []storedName{
		put("\x00\xff", "", 100),
		put("a", "short", 100),
		put(strings.Repeat("long ", store.MaxName/5), strings.Repeat("header, ", store.MaxHeader/8), 5000),
		put("no buffer", "only a header", 0),
		put("replaced", "new", 1000),
	}
	for _, name := range []string{"twin 1", "twin 2"} {
		testenv.Must(t, s.Put(name, queued, []byte(name)))
		names = append(names, storedName{[]byte(name), name, len(queued.Bytes()), queued.Bytes()[0]})
	}
	began := make(chan struct{})
	go s.GetOrLoad(t.Context(), beingLoaded, func() (mpool.Buffer, []byte, error) { //nolint:errcheck // it never returns
		close(began)
		select {}
	})
	<-began
	testenv.Must(t, s.Delete("deleted"))
	return names
}

// drain wants these names and no others, and deletes them.
func (stored storedNames) drain(t *testing.T, pool mpool.Mpool) {
	t.Helper()
	s := must(store.Open(pool))
	same := func(got store.Entry, want storedName) bool {
		return got.Name == string(want.Name) && got.Size == want.Size
	}
	if got := must(s.List("")); !slices.EqualFunc(got, stored.Names, same) {
		t.Fatalf("the names are %+v, want %+v", got, stored.Names)
	}
	for _, want := range stored.Names {
		b, header, err := s.Get(string(want.Name))
		if testenv.Must(t, err); string(header) != want.Header || !bytes.Equal(b.Bytes(), bytes.Repeat([]byte{want.Fill}, want.Size)) {
			t.Errorf("%q has the header %q and %.20q, want %+v", want.Name, header, b.Bytes(), want)
		}
		testenv.Must(t, errors.Join(pool.Free(b), s.Delete(string(want.Name))))
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, _, err := s.GetOrLoad(ctx, beingLoaded, func() (mpool.Buffer, []byte, error) { return mpool.Buffer{}, nil, fs.ErrInvalid })
	testenv.WantError(t, err, fs.ErrInvalid)
}

// exercise calls everything, and goes on after errors, which damage may cause.
func (stored storedNames) exercise(pool mpool.Mpool) error {
	s, err := store.Open(pool)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	e := &ends{pool: pool}
	e.note(s.List(""))
	for _, n := range append([]storedName{{Name: []byte(beingLoaded)}}, stored.Names...) {
		name := string(n.Name)
		if b, _, err := s.GetOrLoad(ctx, name, func() (mpool.Buffer, []byte, error) { return mpool.Buffer{}, nil, nil }); e.ok(err) {
			e.ok(errors.Join(checkInside(pool, b), s.Put(name, b, nil), s.Put("new "+name, b, nil), pool.Free(b)))
		}
		e.ok(errors.Join(s.Delete(name), s.Delete("new "+name)))
	}
	return errors.Join(e.errs...)
}
