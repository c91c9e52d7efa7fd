package ingest

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

func TestNoAcceptedBodyIsLostWhicheverStagesAreDown(t *testing.T) {
	s := startService(t)
	s.resume()
	for _, down := range [][]int{
		{server}, {parser1, parser2}, {writer},
		{server, parser1, parser2}, {server, writer}, {parser1, parser2, writer}, everyone,
	} {
		t.Log("down:", down)
		s.kill(down...)
		if !slices.Contains(down, server) {
			s.awaitRefusal()
		}
		s.resume()
	}
	s.finish()
}

func TestAFullBacklogOutlastsTheDeathOfAllStages(t *testing.T) {
	s := startService(t)
	s.kill(parser1, parser2)
	s.awaitRefusal() // The bodies have the whole backlog, and the results need room beside them.
	s.kill(everyone...)
	s.resume()

	s.kill(writer)
	s.awaitRefusal()
	s.kill(everyone...)
	s.start(server, parser1, parser2)
	s.awaitRefusal()
	s.resume()
	s.finish()
}

func TestNoAcceptedBodyIsLostWhenStagesComeAndGoAtRandom(t *testing.T) {
	rounds := 120
	if testing.Short() {
		rounds = 15
	}
	s, random := startService(t), rand.New(rand.NewPCG(1, 2))
	s.resume()
	for round := range rounds {
		for _, place := range everyone {
			if random.IntN(4) == 0 {
				s.kill(place)
			} else if random.IntN(3) > 0 {
				s.start(place)
			}
		}
		time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		if round%15 == 14 {
			s.resume()
		}
	}
	s.finish()
}

// finish drains the service, which must leave no buffer and no file.
func (s *service) finish() {
	s.Helper()
	s.stop()
	s.awaitWritten()
	pool, err := openPool(s.segments)
	testenv.Must(s, err)
	var redeliveries int64
	s.await("the queues to drain", func() bool {
		queues, err := queue.List(pool)
		testenv.Must(s, err)
		redeliveries = queues[0].Redeliveries + queues[1].Redeliveries
		stats, err := mpool.StatsOf(pool)
		testenv.Must(s, err)
		return stats.LiveBuffers == 0 && !slices.ContainsFunc(queues, func(q queue.Stats) bool { return q.Waiting+q.Unacknowledged > 0 })
	})
	s.Logf("%d bodies accepted, %d refused, %d kills, %d redeliveries", len(s.accepted), s.refused.Load(), s.kills, redeliveries)
	s.kill(everyone...)
	testenv.Must(s, pool.Finalize())
	if left, err := os.ReadDir(s.segments); err != nil || len(left) > 0 {
		s.Errorf("left behind: %v (error: %v)", left, err)
	}
}
