package main

import (
	"context"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/mcapool/mcapool/docs/examples/payloads/filterpb"
	"github.com/mcapool/mcapool/mpool"
)

// filterPlugin ties the service to go-plugin. It needs to know nothing of pools.
type filterPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	server filterpb.FilterServer
}

func (p *filterPlugin) GRPCServer(_ *plugin.GRPCBroker, s *grpc.Server) error {
	filterpb.RegisterFilterServer(s, p.server)
	return nil
}

func (*filterPlugin) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, c *grpc.ClientConn) (any, error) {
	return filterpb.NewFilterClient(c), nil
}

func receive(pool mpool.Mpool, text string) (mpool.Buffer, error) {
	handle, err := mpool.ParseHandle(text)
	if err != nil {
		return mpool.Buffer{}, err
	}
	return mpool.Import(pool, handle)
}
