// Package wire is what host and plugin must agree on beyond the messages of
// package pluginv1, whose plugin.proto describes it.
package wire

import (
	"context"
	"errors"
	"fmt"
	"strings"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mcapool/mcapool/config"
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

// Status turns a plugin's error into a refusal.
func Status(err error) error {
	if err == nil {
		return nil
	}
	for _, k := range kinds {
		if errors.Is(err, k.err) {
			return status.Error(k.code, strings.TrimPrefix(strings.TrimPrefix(err.Error(), k.err.Error()+": "), "mpool: "+k.err.Error()+": "))
		}
	}
	return status.Error(codes.FailedPrecondition, err.Error())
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

// EncodeParams is the inverse of [DecodeParams].
func EncodeParams(params []config.Param) (encoded []*pluginv1.Param) {
	for _, p := range params {
		encoded = append(encoded, &pluginv1.Param{
			Name: p.Name, Type: p.Type.String(), Default: p.Default, Help: p.Help, Choices: p.Choices, PerPool: p.PerPool,
		})
	}
	return encoded
}

// DecodeParams returns the parameters of the plugin name, if they are sound.
func DecodeParams(name string, encoded []*pluginv1.Param) (params []config.Param, err error) {
	for _, e := range encoded {
		p := config.Param{Name: e.GetName(), Default: e.GetDefault(), Help: e.GetHelp(), Choices: e.GetChoices(), PerPool: e.GetPerPool()}
		for p.Type.String() != e.GetType() {
			if p.Type++; p.Type > config.FileMode {
				return nil, fmt.Errorf("%w: parameter %.80q has the unknown type %.80q", mpool.ErrInvalid, p.Name, e.GetType())
			}
		}
		params = append(params, p)
	}
	return params, CheckParams(name, params)
}

// CheckParams reports what is wrong with the declarations of the plugin name.
func CheckParams(name string, params []config.Param) error {
	seen := map[string]bool{name + ".priority": true}
	for _, p := range params {
		if !strings.HasPrefix(p.Name, name+".") {
			return fmt.Errorf("%w: parameter %.80q does not begin with %q", mpool.ErrInvalid, p.Name, name+".")
		}
		if seen[p.Name] {
			return fmt.Errorf("%w: parameter %.80q is declared already", mpool.ErrInvalid, p.Name)
		}
		seen[p.Name] = true
	}
	_, err := new(config.Config).Resolve("", params...)
	return err
}

// EncodeSettings returns what the user has set of params.
func EncodeSettings(v config.Values, params []config.Param) *pluginv1.Settings {
	s := &pluginv1.Settings{Pool: v.Pool(), Values: map[string][]byte{}}
	for _, setting := range v.Settings() {
		for _, p := range params {
			if p.Name == setting.Name && v.IsSet(p.Name) {
				s.Values[p.Name] = []byte(setting.Value)
			}
		}
	}
	return s
}

// DecodeSettings is the inverse of [EncodeSettings], but for the origins.
func DecodeSettings(s *pluginv1.Settings, params []config.Param) (config.Values, error) {
	prefix := "mpool."
	if s.GetPool() != "" {
		prefix = "pools." + s.GetPool() + "."
	}
	var sources []config.Source
	for name, value := range s.GetValues() {
		sources = append(sources, config.Set(prefix+name, string(value)))
	}
	cfg, err := config.Load(sources...)
	if err != nil {
		return config.Values{}, err
	}
	return cfg.Resolve(s.GetPool(), params...)
}
