// Ranks passes a buffer from each process of a job to the next, without copying it:
//
//	mpirun -np 4 ./ranks
//
// No name is configured, because the job supplies one. Run alone, it is a ring of one.
package main

import (
	"errors"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

func main() {
	cfg, err := config.Load(config.Set("mpool", "sm"), config.Env())
	if err != nil {
		log.Fatal(err)
	}
	pool, err := registry.Open(cfg, "")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(exchange(pool), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
}

func exchange(pool mpool.Mpool) error {
	rank, ranks, err := placeOnNode()
	if err != nil {
		return err
	}
	greeting := fmt.Sprintf("hello from rank %d", rank)
	out, err := pool.Alloc(len(greeting), 0)
	if err != nil {
		return err
	}
	copy(out.Bytes(), greeting)
	where, err := mpool.Locate(pool, out)
	if err != nil {
		return err
	}

	// The block now belongs to whoever imports it, and may outlive this process.
	sent, err := mpool.Transfer(pool, out)
	if err != nil {
		return err
	}
	received, err := passOn(sent, mailbox(where.Path, rank), mailbox(where.Path, (rank+1)%ranks))
	if err != nil {
		return err
	}
	in, err := mpool.Import(pool, received)
	if err != nil {
		return err
	}
	fmt.Printf("rank %d of %d read %q\n", rank, ranks, in.Bytes())
	return pool.Free(in)
}
