// Package wire is what host and plugin must agree on beyond the messages of
// package pluginv1, whose plugin.proto describes it.
package wire

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
)

// Handshake has a key outside MPOOL_*, which is the configuration's.
var Handshake = goplugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "MPOOLPLUGIN_COOKIE", MagicCookieValue: "mcapool"}

// The descriptors that a plugin inherits.
const (
	ChannelFD    = 3
	ExecutableFD = 4
)

// Service is the one entry of [Plugins].
const Service = "provider"

// Plugins returns go-plugin's view of the protocol. The host has no server.
func Plugins(server pluginv1.ProviderServer) goplugin.PluginSet {
	return goplugin.PluginSet{Service: service{server: server}}
}

type service struct {
	goplugin.NetRPCUnsupportedPlugin
	server pluginv1.ProviderServer
}

func (s service) GRPCServer(_ *goplugin.GRPCBroker, server *grpc.Server) error {
	pluginv1.RegisterProviderServer(server, s.server)
	return nil
}

func (service) GRPCClient(_ context.Context, _ *goplugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return pluginv1.NewProviderClient(conn), nil
}

// kinds leaves out ErrClosed and ErrLeak, which a caller would take for the state of its own pool.
var kinds = []struct {
	code codes.Code
	err  error
}{
	{codes.ResourceExhausted, mpool.ErrNoMemory},
	{codes.OutOfRange, mpool.ErrTooLarge},
	{codes.FailedPrecondition, mpool.ErrUnavailable},
	{codes.InvalidArgument, mpool.ErrInvalid},
	{codes.DataLoss, mpool.ErrCorrupt},
	{codes.NotFound, mpool.ErrStale},
	{codes.Unimplemented, errors.ErrUnsupported},
}

// maxRefusal keeps a message, whose bytes may be escaped as three, within the 8 KiB
// of headers that gRPC can be set to accept. Beyond that the code is lost too.
const maxRefusal = 2000

// Status turns a plugin's error into a refusal.
func Status(err error) error {
	if err == nil {
		return nil
	}
	code, text := codes.FailedPrecondition, err.Error()
	for _, k := range slices.Backward(kinds) { // the first that matches wins
		if errors.Is(err, k.err) {
			code, text = k.code, strings.TrimPrefix(strings.TrimPrefix(text, k.err.Error()+": "), "mpool: "+k.err.Error()+": ")
		}
	}
	if text = strings.ToValidUTF8(text, "?"); len(text) > maxRefusal {
		text = strings.ToValidUTF8(text[:maxRefusal], "") + "..."
	}
	return status.Error(code, text)
}

// Kind returns the error that a call's failure should match, or nil if it is no
// refusal and the plugin is lost.
func Kind(err error) error {
	code := status.Code(err)
	if code == codes.Unavailable || code == codes.Canceled || code == codes.DeadlineExceeded {
		return nil
	}
	for _, k := range kinds {
		if k.code == code {
			return k.err
		}
	}
	return mpool.ErrUnavailable
}

// DecodeAccess refuses the rights of a later host, which a Registrar would ignore.
func DecodeAccess(bits uint32) (mpool.Access, error) {
	const known = mpool.LocalWrite | mpool.RemoteRead | mpool.RemoteWrite | mpool.RemoteAtomic
	if unknown := mpool.Access(bits) &^ known; unknown != 0 {
		return 0, fmt.Errorf("%w: it does not know the access rights %#x: build it with a newer mcapool", errors.ErrUnsupported, uint32(unknown))
	}
	return mpool.Access(bits), nil
}
