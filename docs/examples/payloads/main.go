// Payloads passes buffers between a hashicorp/go-plugin host and its plugin, in
// both directions, without copying them. One executable is both programs.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

var handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "PAYLOADS_PLUGIN", MagicCookieValue: "filter"}

func main() {
	run := runHost
	if os.Getenv(handshake.MagicCookieKey) != "" {
		run = runPlugin
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func runHost() (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	pool, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: 16 << 20, TransitTTL: time.Minute})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Finalize()) }()

	client, err := newClient(pool, exec.Command(self))
	if err != nil {
		return err
	}
	defer client.Kill()
	return shout(pool, client, "hello, plugin")
}

func shout(pool mpool.Mpool, client *plugin.Client, text string) (err error) {
	filter, err := dispense(client)
	if err != nil {
		return err
	}
	in, err := pool.Alloc(len(text), 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Free(in)) }()
	copy(in.Bytes(), text)

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	out, err := apply(ctx, pool, filter, in)
	if err != nil {
		return err
	}
	fmt.Printf("sent %q, received %q\n", in.Bytes(), out.Bytes())
	return pool.Free(out)
}
