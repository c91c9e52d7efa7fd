package main

import (
	"context"
	"errors"

	"github.com/hashicorp/go-plugin"

	"github.com/mcapool/mcapool/docs/examples/payloads/filterpb"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func runPlugin() error {
	pool, err := sm.Inherit()
	if err != nil {
		return err
	}
	serve(&upper{pool: pool})
	return pool.Finalize()
}

func serve(server filterpb.FilterServer) {
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{"filter": &filterPlugin{server: server}},
		GRPCServer:      plugin.DefaultGRPCServer,
	})
}

// upper is a filter that turns ASCII to upper case.
type upper struct {
	filterpb.UnimplementedFilterServer
	pool mpool.Mpool
}

func (u *upper) Apply(ctx context.Context, request *filterpb.Request) (_ *filterpb.Reply, err error) {
	in, err := receive(u.pool, request.GetInput())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, u.pool.Free(in)) }()

	out, err := mpool.AllocContext(ctx, u.pool, len(in.Bytes()), 0)
	if err != nil {
		return nil, err
	}
	toUpper(out.Bytes(), in.Bytes())
	given, err := mpool.Transfer(u.pool, out)
	if err != nil {
		return nil, errors.Join(err, u.pool.Free(out))
	}
	return &filterpb.Reply{Output: given.String()}, nil
}

func toUpper(to, from []byte) {
	for i, c := range from {
		if 'a' <= c && c <= 'z' {
			c -= 'a' - 'A'
		}
		to[i] = c
	}
}
