package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	producer  = 0 // its place; the consumers have those after it
	consumers = 3
	// framesEach is how many frames show that a consumer is at work.
	framesEach = 10
	// patience ends a run that has stalled. One that works never waits for it.
	patience = 30 * time.Second
)

// A pipeline is the members and the pipes between them. It keeps both ends of each
// pipe open, so that the handles in the queue outlast any member.
type pipeline struct {
	members            [1 + consumers]member
	lives              []member
	queueR, queueW     *os.File // handles, from the producer to whichever consumer reads first
	reportsR, reportsW *os.File // a line for each frame, from the consumers
	reports            *bufio.Reader
	delivered          map[frameID]bool
}

func newPipeline() (p *pipeline, err error) {
	p = &pipeline{delivered: map[frameID]bool{}}
	if p.queueR, p.queueW, err = os.Pipe(); err != nil {
		return nil, err
	}
	if p.reportsR, p.reportsW, err = os.Pipe(); err != nil {
		return nil, errors.Join(err, p.queueR.Close(), p.queueW.Close())
	}
	p.reports = bufio.NewReader(p.reportsR)
	return p, nil
}

// restart kills whoever runs in the places, and only then starts new members there.
func (p *pipeline) restart(places ...int) error {
	for _, i := range places {
		if m := p.members[i]; m.Cmd != nil {
			if err := m.kill(); err != nil {
				return err
			}
		}
	}
	for _, i := range places {
		role, stdin, stdout := "consumer", p.queueR, p.reportsW
		if i == producer {
			role, stdin, stdout = "producer", os.Stdin, p.queueW
		}
		m, err := startMember(role, uint32(len(p.lives)), stdin, stdout)
		if err != nil {
			return err
		}
		p.members[i], p.lives = m, append(p.lives, m)
	}
	return nil
}

// awaitFlow returns once each consumer has had more frames from the present producer.
func (p *pipeline) awaitFlow() error {
	if err := p.reportsR.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	frames := map[uint32]int{}
	for _, m := range p.members[producer+1:] {
		for frames[m.life] < framesEach {
			consumer, id, err := p.nextReport()
			if err != nil {
				return err
			}
			if id.life == p.members[producer].life {
				frames[consumer]++
			}
		}
	}
	return nil
}

func (p *pipeline) nextReport() (consumer uint32, id frameID, err error) {
	var intact bool
	switch _, err = fmt.Fscanln(p.reports, &consumer, &id.life, &id.number, &intact); {
	case err != nil:
		err = fmt.Errorf("waiting for frames: %w", err)
	case !intact:
		err = fmt.Errorf("frame %v is corrupt", id)
	case p.delivered[id]:
		err = fmt.Errorf("frame %v was delivered twice", id)
	}
	p.delivered[id] = true
	return consumer, id, err
}

// drain kills the producer, and lets the consumers empty the queue and leave.
func (p *pipeline) drain() error {
	err := errors.Join(p.members[producer].kill(), p.queueW.Close(), p.reportsW.Close())
	for err == nil {
		_, _, err = p.nextReport()
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	for _, m := range p.members[producer+1:] {
		if err := m.Wait(); err != nil {
			return fmt.Errorf("%s: %w", m.Args[1:], err)
		}
	}
	return nil
}

// close ends whatever still runs or is open. Its errors only say what had ended before.
func (p *pipeline) close() {
	for _, m := range p.lives {
		_ = m.kill()
	}
	for _, f := range []*os.File{p.queueR, p.queueW, p.reportsR, p.reportsW} {
		_ = f.Close()
	}
}
