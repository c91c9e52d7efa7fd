package child

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
)

const (
	// exitTime is how long a plugin whose connection broke has to show its own exit status.
	exitTime = 200 * time.Millisecond
	// maxAnswer bounds what a plugin can make the host allocate.
	maxAnswer = 256 << 10
)

// A Process is one run of a plugin. Its goroutines, time limits and calls stay outside
// any bubble of testing/synctest, since the plugin does.
type Process struct {
	Program
	RPC  pluginv1.ProviderClient
	Pins pins.Owner

	runner    *runner
	client    *goplugin.Client
	gone      chan struct{} // closed once nothing is left of the process
	exitErr   error         // set by then
	fileFault string        // what about its file may have kept it from the handshake

	mu         sync.Mutex
	killReason string // why the host killed it
	stopping   bool
	conns      []*grpc.ClientConn
}

func (c *Process) closeConns() {
	c.mu.Lock()
	conns := c.conns
	c.mu.Unlock()
	for _, conn := range conns {
		_ = conn.Close() // most are closed already
	}
}

func (c *Process) timedOut(what string) string {
	return fmt.Sprintf("did not answer %s within %v (plugin.timeout), and was killed", what, c.Timeout)
}

// watch cleans up after the process, however it ends.
func (c *Process) watch() {
	r := c.runner
	<-r.exited
	count, bytes := c.Pins.MarkDead()
	<-r.drained
	c.mu.Lock()
	how := cmp.Or(c.killReason, fmt.Sprintf("ended (%v)", r.cmd.ProcessState))
	expected := c.stopping && c.killReason == ""
	if c.RPC == nil && c.killReason == "" {
		how += " before the handshake"
		if c.fileFault != "" {
			how += ": " + c.fileFault
		} else if r.killed() { // go-plugin kills a process whose handshake it cannot read
			how += ", as happens to one that closes its standard output or redirects it"
		}
	}
	c.mu.Unlock()
	c.exitErr = c.Errorf(mpool.ErrUnavailable, "%s%s", how, r.tail())
	c.client.Kill()
	c.closeConns()
	closeAll(r.channel, r.stdout, r.stderr)
	removeSocketDir(r.socketDir, r.socket) // go-plugin tries once, and ignores a failure
	if expected {
		r.logger.Debug("plugin stopped")
	} else {
		r.logger.Error("plugin died", "cause", how)
	}
	if count > 0 {
		r.logger.Error("pins died with the plugin: its regions grant no more buffers, and go when theirs are freed", "pins", count, "bytes", bytes)
	}
	close(c.gone)
}

// sendKill records the reason and sends SIGKILL, unless the process has exited.
func (c *Process) sendKill(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.runner.exited:
	default:
		c.killReason = cmp.Or(c.killReason, reason)
		_ = c.runner.Kill(context.Background()) // it may have just ended
	}
}

// Kill ends the process, and returns how it ended. The reason completes a
// sentence whose subject is the plugin, such as "was killed, since ...".
func (c *Process) Kill(reason string) error {
	c.sendKill(reason)
	if !await(c.gone, c.Timeout+exitTime+drainTime) {
		// It is stuck in the kernel, and its keys cannot be trusted any longer.
		c.Pins.MarkDead()
		return c.Errorf(mpool.ErrUnavailable, "%s, but has not ended%s", cmp.Or(reason, "was killed"), c.runner.tail())
	}
	return c.exitErr
}

func await(event <-chan struct{}, limit time.Duration) (happened bool) {
	proc.Outside(func() {
		select {
		case <-event:
			happened = true
		case <-time.After(limit):
		}
	})
	return happened
}

// Lost reports whether the process has ended or been killed.
func (c *Process) Lost() bool {
	select {
	case <-c.runner.exited:
		return true
	default:
		return c.Killed()
	}
}

// Killed reports whether the host had to end the process.
func (c *Process) Killed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.killReason != ""
}

// Stop ends the process, by force if it does not go in time.
func (c *Process) Stop() {
	c.mu.Lock()
	c.stopping = true
	c.mu.Unlock()
	if !c.Lost() {
		closeAll(c.runner.channel)
		await(c.runner.exited, c.Timeout)
	}
	_ = c.Kill(c.timedOut("the request to end")) // the logger has been told
}
