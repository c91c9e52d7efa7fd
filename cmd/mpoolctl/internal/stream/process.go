package stream

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

// A stream to a process has two queues, whose names end so. A chunk's header is its length, and
// a message with no buffer ends the stream. The header of the one reply is the digest.
const (
	chunksSuffix = ".chunks"
	digestSuffix = ".digest"
)

type process struct {
	pool    mpool.Mpool
	cmd     *exec.Cmd
	chunks  *queue.Sender
	digests *queue.Receiver
	running context.Context // ends with the process
	err     error           // set before running ends
}

// StartProcess starts cmd as a consumer, with the stream's name as one more argument.
// The command must attach to pool and call [Serve].
func StartProcess(pool mpool.Mpool, cmd *exec.Cmd) (Consumer, error) {
	name := "demo-" + strings.ToLower(rand.Text()[:12])
	p, err := openQueues(pool, name)
	if err != nil {
		return nil, err
	}
	var stderr strings.Builder
	p.cmd, cmd.Args, cmd.Stderr = cmd, append(cmd.Args, name), &stderr
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the consumer: %w", err), p.closeQueues())
	}
	running, ended := context.WithCancel(context.Background())
	p.running = running
	go func() {
		defer ended()
		if err := cmd.Wait(); err != nil {
			p.err = fmt.Errorf("the consumer, process %d, failed: %w", cmd.Process.Pid, err)
			if output := strings.TrimSpace(stderr.String()); output != "" {
				p.err = fmt.Errorf("%w\n%s", p.err, output)
			}
		}
	}()
	return p, nil
}

// openQueues makes them transient, so that the chunks under way end with the producer, however it ends.
func openQueues(pool mpool.Mpool, name string) (*process, error) {
	chunks, err := queue.OpenSender(pool, name+chunksSuffix, queue.Options{Depth: window, Transient: true})
	if err != nil {
		return nil, err
	}
	digests, err := queue.OpenReceiver(pool, name+digestSuffix, queue.Options{Transient: true})
	if err != nil {
		return nil, errors.Join(err, chunks.Close())
	}
	return &process{pool: pool, chunks: chunks, digests: digests}, nil
}

func (p *process) closeQueues() error { return errors.Join(p.chunks.Close(), p.digests.Close()) }

func (p *process) send(ctx context.Context, b mpool.Buffer, n int) error {
	if err := p.chunks.Send(ctx, b, binary.AppendUvarint(nil, uint64(n))); err != nil {
		return errors.Join(err, p.pool.Free(b))
	}
	return nil
}

func (p *process) finish(ctx context.Context) (digest Digest, err error) {
	defer func() { err = errors.Join(err, p.closeQueues()) }()
	// Only SIGKILL ends a stopped consumer. The pool recovers what it held.
	defer context.AfterFunc(ctx, p.kill)()
	if err = p.chunks.Send(p.running, mpool.Buffer{}, nil); err != nil {
		p.kill()
	}
	switch <-p.running.Done(); {
	case err != nil && !errors.Is(err, context.Canceled):
		return digest, err
	case p.err != nil:
		return digest, p.err
	}
	return p.readDigest()
}

func (p *process) readDigest() (digest Digest, err error) {
	m, err := p.digests.TryReceive()
	if err != nil {
		return digest, fmt.Errorf("the consumer left no digest: %w", err)
	}
	copy(digest[:], m.Header)
	return digest, m.Ack()
}

// kill can only fail on a process that has ended.
func (p *process) kill() { _ = p.cmd.Process.Kill() }
