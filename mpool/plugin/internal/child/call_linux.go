package child

import (
	"context"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
)

// Call makes a call under the deadline. After any failure but a refusal, the
// process is lost.
func Call[Request, Response any](c *Process, name string,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (response Response, err error) {
	proc.Outside(func() { response, err = call(c, name, method, request) })
	return response, err
}

func call[Request, Response any](c *Process, name string,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (response Response, err error) {
	if c.Lost() {
		return response, c.Kill("")
	}
	// gRPC dials again if its connection has broken.
	if err := sys.ReserveStdio(); err != nil {
		return response, err
	}
	deadline := time.Now().Add(c.Timeout)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if response, err = method(ctx, request); err == nil {
		return response, nil
	}
	message := Printable(status.Convert(err).Message())
	switch kind := wire.Kind(err); {
	case !time.Now().Before(deadline):
		return response, c.Kill(c.timedOut(name))
	case kind != nil:
		return response, c.Errorf(kind, "refused %s: %s", name, message)
	}
	await(c.runner.exited, exitTime)
	return response, c.Kill("was killed, since its connection broke in " + name + ": " + message)
}

// ReceiveFile returns the file that came with the answer to Map.
func (c *Process) ReceiveFile(region uint64) (*os.File, error) {
	if err := sys.ReserveStdio(); err != nil {
		return nil, err
	}
	return wire.ReceiveFile(c.runner.channel, region)
}
