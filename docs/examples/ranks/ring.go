package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

// placeOnNode returns this process's place among the ranks that Open MPI's or
// MPICH's mpirun started here.
func placeOnNode() (rank, ranks int, err error) {
	rankText := cmp.Or(os.Getenv("OMPI_COMM_WORLD_LOCAL_RANK"), os.Getenv("MPI_LOCALRANKID"), "0")
	ranksText := cmp.Or(os.Getenv("OMPI_COMM_WORLD_LOCAL_SIZE"), os.Getenv("MPI_LOCALNRANKS"), "1")
	rank, rankErr := strconv.Atoi(rankText)
	ranks, ranksErr := strconv.Atoi(ranksText)
	if rankErr != nil || ranksErr != nil || rank < 0 || rank >= ranks {
		return 0, 0, fmt.Errorf("the environment says local rank %q of %q: leave OMPI_COMM_WORLD_LOCAL_* and MPI_LOCAL* to mpirun", rankText, ranksText)
	}
	return rank, ranks, nil
}

// mailbox names a rank's socket after the job's segment. The "@" puts it in
// Linux's abstract namespace, so that it leaves no file behind.
func mailbox(segment string, rank int) string {
	return fmt.Sprintf("@ranks-%x-%d", sha256.Sum256([]byte(segment)), rank)
}

// passOn sends a handle to the next rank, and returns the previous rank's. A
// program that links MPI would use MPI_Sendrecv.
func passOn(h mpool.Handle, own, next string) (mpool.Handle, error) {
	socket, err := net.ListenPacket("unixgram", own)
	if err != nil {
		return mpool.Handle{}, err
	}
	defer func() { _ = socket.Close() }() // datagrams have nothing to flush
	deadline := time.Now().Add(30 * time.Second)
	if err := socket.SetDeadline(deadline); err != nil {
		return mpool.Handle{}, err
	}
	// The next rank listens once it has joined the pool, which then outlasts this rank.
	for {
		if _, err = socket.WriteTo([]byte(h.String()), &net.UnixAddr{Net: "unixgram", Name: next}); err == nil {
			break
		}
		if time.Now().After(deadline) {
			return mpool.Handle{}, fmt.Errorf("the next rank did not start: %w", err)
		}
		time.Sleep(10 * time.Millisecond)
	}
	text := make([]byte, 128)
	n, _, err := socket.ReadFrom(text)
	if err != nil {
		return mpool.Handle{}, fmt.Errorf("the previous rank sent nothing: %w", err)
	}
	return mpool.ParseHandle(string(text[:n]))
}
