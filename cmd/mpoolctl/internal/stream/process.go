package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/mcapool/mcapool/mpool"
)

type process struct {
	pool     mpool.Mpool
	cmd      *exec.Cmd
	requests io.WriteCloser
	// unanswered holds the handles that were sent and have no reply yet.
	unanswered chan mpool.Handle
	running    context.Context // ends with the process

	// Set before running ends.
	digest Digest
	err    error
}

// StartProcess starts cmd as a consumer. The command must attach to pool and
// call [Serve] on its standard input and output.
func StartProcess(pool mpool.Mpool, cmd *exec.Cmd) (Consumer, error) {
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, requests.Close())
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting the consumer: %w", err)
	}
	running, ended := context.WithCancel(context.Background())
	p := &process{
		pool:       pool,
		cmd:        cmd,
		requests:   requests,
		unanswered: make(chan mpool.Handle, window),
		running:    running,
	}
	go func() {
		defer ended()
		err := p.readReplies(replies)
		if err != nil && !errors.Is(err, io.EOF) {
			p.kill()
		}
		if exit := cmd.Wait(); exit != nil {
			err = exit
		}
		if err != nil {
			p.err = fmt.Errorf("the consumer, process %d, failed: %w", cmd.Process.Pid, err)
			if output := strings.TrimSpace(stderr.String()); output != "" {
				p.err = fmt.Errorf("%w\n%s", p.err, output)
			}
		}
	}()
	return p, nil
}

func (p *process) readReplies(replies io.Reader) error {
	for decoder := json.NewDecoder(replies); ; {
		var r reply
		if err := decoder.Decode(&r); err != nil {
			return err
		}
		if r.Digest != nil {
			p.digest = *r.Digest
			return nil
		}
		select {
		case <-p.unanswered:
		default:
			return errors.New("it answered a request that was never sent")
		}
	}
}

func (p *process) send(ctx context.Context, b mpool.Buffer, n int) error {
	h, err := mpool.Transfer(p.pool, b)
	if err != nil {
		return errors.Join(err, p.pool.Free(b))
	}
	select {
	case p.unanswered <- h:
	case <-ctx.Done():
		p.cancelTransfer(h)
		return ctx.Err()
	}
	// A window of requests is smaller than a pipe's buffer, so this fails but
	// does not wait.
	if json.NewEncoder(p.requests).Encode(request{Handle: h, Length: n}) != nil {
		return errConsumerGone
	}
	return nil
}

func (p *process) finish(ctx context.Context) (Digest, error) {
	_ = p.requests.Close() // Wait has closed it if the consumer is gone.
	select {
	case <-p.running.Done():
	case <-ctx.Done():
		// Only SIGKILL ends a stopped consumer. The pool recovers what it held.
		p.kill()
		<-p.running.Done()
	}
	for len(p.unanswered) > 0 {
		p.cancelTransfer(<-p.unanswered)
	}
	return p.digest, p.err
}

// cancelTransfer frees a block in transit, which would otherwise outlive both processes
// in a pool that others use. It does nothing if the consumer imported h first.
func (p *process) cancelTransfer(h mpool.Handle) {
	if b, err := mpool.Import(p.pool, h); err == nil {
		_ = p.pool.Free(b) // The stream has failed already.
	}
}

// kill can only fail on a process that has ended.
func (p *process) kill() { _ = p.cmd.Process.Kill() }
