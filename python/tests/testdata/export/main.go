// Export runs a command that inherits a pool without a name, and prints the message that it sends.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

func main() {
	cfg := try(config.Load(config.Set("mpool.components", "sm"), config.Set("mpool.sm.backing", "memfd")))
	pool := try(registry.Open(cfg, ""))
	receiver := try(queue.OpenReceiver(pool, "up", queue.Options{}))
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stderr = os.Stderr
	try(0, sm.Export(pool, cmd))
	try(0, cmd.Run())
	fmt.Printf("%s\n", try(receiver.Receive(context.Background())).Buffer.Bytes())
}

func try[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
