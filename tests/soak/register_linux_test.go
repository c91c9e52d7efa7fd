package soak

import (
	"slices"

	"github.com/mcapool/mcapool/mpool"
)

// pin registers a part of mem.
func (u *user) pin(mem []byte) (part []byte, r mpool.Registration, granted bool) {
	part = mem[u.rng.IntN(len(mem)):]
	part = part[:upTo(u.rng, min(len(part), maxRegistered))]
	access := pick(u.rng, 0, mpool.LocalWrite)
	if u.Scenario.has("rdma") {
		access |= pick(u.rng, 0, mpool.RemoteRead, mpool.RemoteWrite)
	}
	r, err := u.pool.Register(part, access)
	if granted = u.ended("Register", err, u.shortage()...); granted && r.Len() != len(part) {
		failf("Register of %d bytes covers %d", len(part), r.Len())
	}
	return part, r, granted
}

func (u *user) register() {
	mem := u.cached
	if mem == nil || u.rng.IntN(4) == 0 {
		mem = make([]byte, upTo(u.rng, maxRegistered))
	}
	if _, r, granted := u.pin(mem); granted {
		u.registrations = append(u.registrations, r)
	}
	if len(u.registrations) > 3 {
		u.deregister()
	}
}

func (u *user) deregister() {
	if len(u.registrations) > 0 {
		i := u.rng.IntN(len(u.registrations))
		u.ended("Deregister", u.pool.Deregister(u.registrations[i]))
		u.registrations = slices.Delete(u.registrations, i, i+1)
	}
}

// registerBuffer pins the pool's own memory, across a Trim now and then.
func (u *user) registerBuffer() {
	u.withOne(func(h *hold) {
		defer u.add(h)
		part, r, granted := u.pin(h.Bytes())
		if !granted {
			return
		}
		if u.rng.IntN(8) == 0 {
			u.ended("Trim", mpool.Trim(u.pool))
		}
		// A direct buffer's address may come back, with other pages.
		if !u.ended("Deregister", u.pool.Deregister(r)) && !u.direct() {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.stuck = append(u.stuck, part)
		}
	})
}

func (u *user) toggleCache() {
	if u.cached == nil {
		u.cached = make([]byte, maxRegistered)
		ok(mpool.Cache(u.pool, u.cached))
	} else {
		u.ended("Uncache", mpool.Uncache(u.pool, u.cached))
		u.cached = nil
	}
}
