package bench

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// BenchmarkDeliver times a call that gives a payload to a go-plugin process. Either
// way, the host stamps the payload's ends, and checks what the plugin read.
func BenchmarkDeliver(b *testing.B) {
	for _, size := range []int{64, 1 << 20, 64 << 20} {
		for _, read := range []string{"ends", "all"} {
			for _, by := range []string{"bytes", "handle"} {
				b.Run(fmt.Sprintf("size=%d/read=%s/by=%s", size, read, by), func(b *testing.B) { deliver(b, size, read, by) })
			}
		}
	}
}

var readers = map[string]func([]byte) uint32{
	"ends": func(payload []byte) uint32 { return uint32(payload[0])<<8 | uint32(payload[len(payload)-1]) },
	"all":  crc32.ChecksumIEEE,
}

func deliver(b *testing.B, size int, read, by string) {
	pool, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: max(size, 1<<20)})
	opened(b, pool, err)
	conn := startReceiver(b, pool, read, by)

	payload, message := make([]byte, size), new(wrapperspb.BytesValue)
	prepare := func() error { message.Value = payload; return nil }
	if by == "handle" {
		buffer, err := pool.Alloc(size, 0)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = pool.Free(buffer) }) // Finalize reports a failure as a leak
		payload = buffer.Bytes()
		prepare = func() error {
			handle, err := mpool.Share(pool, buffer)
			if err == nil {
				message.Value, err = handle.AppendBinary(message.Value[:0])
			}
			return err
		}
	}
	for i := range payload {
		payload[i] = byte(i)
	}
	var want [2]uint32
	stamp := func(i int) { payload[0], payload[size-1] = byte(i&1), byte(i&1) }
	for i := range want {
		stamp(i)
		want[i] = readers[read](payload)
	}
	call := func(i int) {
		stamp(i)
		var got wrapperspb.UInt32Value
		if err := errors.Join(prepare(), conn.Invoke(b.Context(), "/bench.Receiver/Take", message, &got)); err != nil || got.Value != want[i&1] {
			b.Fatalf("the plugin read %#x, want %#x (error: %v)", got.Value, want[i&1], err)
		}
	}
	// Until both heaps have reached their full size, page faults outweigh the copies.
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	for i := range 16 {
		call(i)
	}
	// A call that still meets fresh pages takes several times longer, so this
	// reports the median, of enough calls.
	var times []time.Duration
	for b.Loop() {
		for i := range 16 {
			start := time.Now()
			call(i)
			times = append(times, time.Since(start))
		}
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "ns/op")
}

// Large payloads go fastest without flow control, in few system calls, and with
// few collections, which empty the pools that gRPC keeps its buffers in.
const (
	grpcWindow = 1 << 30
	grpcBuffer = 256 << 10
	gcPercent  = 400
)

var receiverHandshake = goplugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "BENCH_PLUGIN", MagicCookieValue: "receiver"}

func startReceiver(b *testing.B, pool mpool.Mpool, read, by string) *grpc.ClientConn {
	b.Helper()
	cmd := testenv.Child(b, "receiver", read, by)
	cmd.Cancel = nil // Kill lets it remove its socket
	if err := sm.Export(pool, cmd); err != nil {
		b.Fatal(err)
	}
	client := goplugin.NewClient(&goplugin.ClientConfig{
		Cmd: cmd, SkipHostEnv: true, HandshakeConfig: receiverHandshake, Plugins: goplugin.PluginSet{"receiver": &receiver{}},
		AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC}, Logger: hclog.NewNullLogger(),
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithStaticStreamWindowSize(grpcWindow), grpc.WithStaticConnWindowSize(grpcWindow),
			grpc.WithWriteBufferSize(grpcBuffer), grpc.WithReadBufferSize(grpcBuffer),
		},
	})
	b.Cleanup(client.Kill)
	protocol, err := client.Client()
	if err != nil {
		b.Fatal(err)
	}
	return protocol.(*goplugin.GRPCClient).Conn
}

func init() {
	if testenv.Role() != "receiver" {
		return
	}
	pool, err := sm.Inherit()
	if err != nil {
		log.Fatal(err)
	}
	debug.SetGCPercent(gcPercent)
	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: receiverHandshake,
		Plugins:         goplugin.PluginSet{"receiver": &receiver{pool: pool, read: readers[os.Args[1]], byHandle: os.Args[2] == "handle"}},
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(math.MaxInt32), grpc.NumStreamWorkers(1),
				grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow),
				grpc.WriteBufferSize(grpcBuffer), grpc.ReadBufferSize(grpcBuffer))...)
		},
	})
	os.Exit(0)
}

// receiver serves one method, whose request is a single bytes field.
type receiver struct {
	goplugin.NetRPCUnsupportedPlugin
	pool     mpool.Mpool
	read     func([]byte) uint32
	byHandle bool
}

func (r *receiver) GRPCServer(_ *goplugin.GRPCBroker, s *grpc.Server) error {
	s.RegisterService(&grpc.ServiceDesc{ServiceName: "bench.Receiver", Methods: []grpc.MethodDesc{{MethodName: "Take", Handler: r.take}}}, nil)
	return nil
}

func (*receiver) GRPCClient(_ context.Context, _ *goplugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}

func (r *receiver) take(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC fixes the order
	var request wrapperspb.BytesValue
	if err := decode(&request); err != nil {
		return nil, err
	}
	if !r.byHandle {
		return wrapperspb.UInt32(r.read(request.Value)), nil
	}
	var handle mpool.Handle
	if err := handle.UnmarshalBinary(request.Value); err != nil {
		return nil, err
	}
	buffer, err := mpool.Import(r.pool, handle)
	if err != nil {
		return nil, err
	}
	reply := wrapperspb.UInt32(r.read(buffer.Bytes()))
	return reply, r.pool.Free(buffer)
}
