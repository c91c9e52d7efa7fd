package main

import (
	"context"
	"os/exec"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"github.com/mcapool/mcapool/docs/examples/payloads/filterpb"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func newClient(pool mpool.Mpool, cmd *exec.Cmd) (*plugin.Client, error) {
	if err := sm.Export(pool, cmd); err != nil {
		return nil, err
	}
	return plugin.NewClient(&plugin.ClientConfig{
		Cmd:              cmd,
		SkipHostEnv:      true, // cmd.Env is complete
		HandshakeConfig:  handshake,
		Plugins:          plugin.PluginSet{"filter": &filterPlugin{}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		Logger:           hclog.New(&hclog.LoggerOptions{Level: hclog.Warn}),
	}), nil
}

func dispense(client *plugin.Client) (filterpb.FilterClient, error) {
	protocol, err := client.Client()
	if err != nil {
		return nil, err
	}
	filter, err := protocol.Dispense("filter")
	if err != nil {
		return nil, err
	}
	return filter.(filterpb.FilterClient), nil
}

// apply returns the plugin's output for in. The caller frees both, whatever happens.
func apply(ctx context.Context, pool mpool.Mpool, filter filterpb.FilterClient, in mpool.Buffer) (mpool.Buffer, error) {
	lent, err := mpool.Share(pool, in)
	if err != nil {
		return mpool.Buffer{}, err
	}
	reply, err := filter.Apply(ctx, &filterpb.Request{Input: lent.String()})
	if err != nil {
		return mpool.Buffer{}, err
	}
	return receive(pool, reply.GetOutput())
}
