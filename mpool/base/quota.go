package base

import (
	"errors"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/budget"
)

// A quota is a budget that stands for its whole pool.
type quota struct{ *budget.Budget }

func withQuota(p mpool.Mpool, limit int) (mpool.Mpool, error) {
	if limit == 0 {
		return p, nil
	}
	b, err := budget.New(p, "quota", limit)
	return quota{b}, err
}

func (q quota) Unwrap() mpool.Mpool { return q.Budget }

// Stats are the pool's, with the quota's refusals and waits. A call that waits for both counts twice.
func (q quota) Stats() (mpool.Stats, error) {
	s, err := mpool.StatsOf(q.Budget.Unwrap())
	if err != nil {
		return s, err
	}
	own, err := q.Budget.Stats()
	s.Refusals, s.Waits, s.Waiters = own.Refusals, s.Waits+own.Waits, s.Waiters+own.Waiters
	return s, err
}

// Finalize leaves the report of leaks to the pool, after which the budget has none.
func (q quota) Finalize() error {
	return errors.Join(q.Budget.Unwrap().Finalize(), q.Budget.Finalize())
}
