package grpc

import (
	"bytes"
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
)

// adapter is a mem.BufferPool that frees in Put, and if collect is set, also once gRPC
// has dropped the pointer that Get returned.
type adapter struct {
	t       *testing.T
	pool    mpool.Mpool
	collect bool
	holds   sync.Map // each mpool.Buffer that is out
}

func newAdapter(t *testing.T, collect bool) *adapter {
	pool, err := anon.Open(anon.Options{})
	testenv.Must(t, err)
	a := &adapter{t: t, pool: pool, collect: collect}
	t.Cleanup(func() {
		for b := range a.holds.Range {
			a.free(b.(mpool.Buffer))
		}
		testenv.Must(t, pool.Finalize())
	})
	return a
}

func (a *adapter) Get(length int) *[]byte {
	// mem.NewBuffer drops the pointer to a small buffer at once, and uses the slice.
	if mem.IsBelowBufferPoolingThreshold(length) {
		return new(make([]byte, length))
	}
	b, err := a.pool.Alloc(length, 0)
	if err != nil {
		a.t.Error(err)
		return new(make([]byte, length))
	}
	a.holds.Store(b, nil)
	p := new(b.Bytes())
	if a.collect {
		runtime.AddCleanup(p, a.free, b)
	}
	return p
}

func (a *adapter) Put(p *[]byte) {
	if b, err := mpool.Lookup(a.pool, *p); err == nil {
		a.free(b)
	}
	runtime.KeepAlive(p)
}

func (a *adapter) free(b mpool.Buffer) {
	if _, out := a.holds.LoadAndDelete(b); out {
		if err := a.pool.Free(b); err != nil {
			a.t.Error(err)
		}
	}
}

// liveAfterCollections collects until the pool is empty, or the time is up.
func (a *adapter) liveAfterCollections(limit time.Duration) int64 {
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		runtime.GC()
		stats, err := mpool.StatsOf(a.pool)
		testenv.Must(a.t, err)
		if stats.LiveBytes == 0 || time.Since(began) > limit {
			return stats.LiveBytes
		}
	}
}

const messageSize = 8 << 10 // one HTTP/2 frame

// serve starts a server that answers a byte with a message full of it, and ends the
// call. It returns a client that draws on buffers, and a function that stops both.
func serve(t *testing.T, buffers mem.BufferPool) (*grpc.ClientConn, func()) {
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var request wrapperspb.BytesValue
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		return stream.SendMsg(wrapperspb.Bytes(bytes.Repeat(request.GetValue(), messageSize)))
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	go server.Serve(listener) //nolint:errcheck // the calls would fail
	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), experimental.WithBufferPool(buffers))
	testenv.Must(t, err)
	stop := sync.OnceFunc(func() {
		testenv.Must(t, conn.Close())
		server.Stop()
	})
	t.Cleanup(stop)
	return conn, stop
}

// call makes one call. Without a reply to read into, it cancels once the server has begun to answer.
func call(t *testing.T, conn *grpc.ClientConn, fill byte, reply any, options ...grpc.CallOption) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{}, "/test.Filler/Fill", options...)
	testenv.Must(t, err)
	testenv.Must(t, stream.SendMsg(wrapperspb.Bytes([]byte{fill})))
	_, err = stream.Header()
	if reply != nil {
		err = errors.Join(err, stream.RecvMsg(reply))
	}
	testenv.Must(t, err)
}

func TestAnAdapterThatFreesOnlyInPutLeaksOnCancelledCalls(t *testing.T) {
	const calls = 900
	for _, c := range []struct {
		name                    string
		cancel, collect, leaked bool
	}{
		{"finished calls", false, false, false},
		{"cancelled calls", true, false, true},
		{"cancelled calls and the collector", true, true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			buffers := newAdapter(t, c.collect)
			conn, stop := serve(t, buffers)
			for range calls {
				if c.cancel {
					call(t, conn, 'a', nil)
				} else {
					call(t, conn, 'a', new(wrapperspb.BytesValue))
				}
			}
			stop()
			limit := 10 * time.Second
			if c.leaked {
				limit = 100 * time.Millisecond
			}
			live := buffers.liveAfterCollections(limit)
			t.Logf("%d bytes are left after %d calls", live, calls)
			if (live > 0) != c.leaked {
				t.Errorf("want a leak: %v", c.leaked)
			}
		})
	}
}

// zeroCopyCodec lets a message point into the buffer that it came in. It never frees that
// buffer, which with gRPC's own pools only leaves it to the collector.
type zeroCopyCodec struct{ encoding.CodecV2 }

func (zeroCopyCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*[]byte) = data.MaterializeToBuffer(mem.NopBufferPool{}).ReadOnlyData()
	return nil
}

func TestAnAdapterThatFreesWhatIsCollectedOverwritesMessages(t *testing.T) {
	// overwritten returns how many of the first replies have changed by the end of as many more.
	overwritten := func(buffers mem.BufferPool, collect func()) (changed int) {
		conn, _ := serve(t, buffers)
		codec := grpc.ForceCodecV2(zeroCopyCodec{encoding.GetCodecV2("proto")})
		replies := make([][]byte, 50)
		for i := range replies {
			call(t, conn, 'a', &replies[i], codec)
		}
		collect()
		for range replies {
			call(t, conn, 'b', new([]byte), codec)
		}
		for _, reply := range replies {
			if bytes.Count(reply, []byte("a")) < messageSize {
				changed++
			}
		}
		return changed
	}
	if n := overwritten(mem.DefaultBufferPool(), runtime.GC); n != 0 {
		t.Errorf("%d replies changed with gRPC's own pool, so the codec is at fault", n)
	}
	buffers := newAdapter(t, true)
	n := overwritten(buffers, func() { buffers.liveAfterCollections(200 * time.Millisecond) })
	t.Logf("%d replies changed with the adapter", n)
	if n == 0 {
		t.Error("want some")
	}
}
