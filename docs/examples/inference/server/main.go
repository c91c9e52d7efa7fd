// Server reads each posted tensor straight into the pool, and answers with a worker's result.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	_ "github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

const (
	maxTensor = 25_000_000
	timeout   = time.Minute
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the address to listen on")
	flag.Parse()
	log.Fatal(run(*address))
}

func run(address string) (err error) {
	cfg, err := config.Load(config.File("pools.yaml"), config.Env())
	if err != nil {
		return err
	}
	pool, err := registry.Open(cfg, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Finalize()) }()
	requests, err := queue.OpenSender(pool, "requests", queue.Options{})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	// The time-outs keep a stalled client from holding the pool's memory.
	s := http.Server{Handler: server{pool, requests}, ReadTimeout: timeout, WriteTimeout: 2 * timeout}
	return s.Serve(listener)
}

type server struct {
	pool     mpool.Mpool
	requests *queue.Sender
}

func (s server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength <= 0 || r.ContentLength > maxTensor || r.ContentLength%4 != 0 {
		http.Error(w, "post up to 25 MB of float32, with a Content-Length", http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	if err := s.answer(ctx, w, r); err != nil {
		log.Print(err)
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func (s server) answer(ctx context.Context, w http.ResponseWriter, r *http.Request) (err error) {
	// The request has a queue of its own, so a result that comes late or twice reaches nobody else.
	name := "reply-" + rand.Text()
	replies, err := queue.OpenReceiver(s.pool, name, queue.Options{Transient: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, replies.Close()) }()

	tensor, err := s.requests.Alloc(ctx, int(r.ContentLength))
	if err != nil {
		return err
	}
	if _, err = io.ReadFull(r.Body, tensor.Bytes()); err == nil {
		err = s.requests.Send(ctx, tensor, []byte(name))
	}
	if err != nil {
		return errors.Join(err, s.pool.Free(tensor))
	}

	result, err := replies.Receive(ctx)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(result.Buffer.Bytes())))
	_, err = w.Write(result.Buffer.Bytes())
	return errors.Join(err, result.Ack())
}
