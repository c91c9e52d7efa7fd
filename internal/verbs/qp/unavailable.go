//go:build !linux || !cgo

package qp

import (
	"unsafe"

	"github.com/mcapool/mcapool/internal/verbs"
	"github.com/mcapool/mcapool/mpool"
)

// A Link cannot be made in this build.
type Link struct{}

// Connect says why this build has no verbs.
func Connect(_, _ unsafe.Pointer) (*Link, error) { return nil, verbs.Load() }

// Write fails as [Connect] does.
func (*Link) Write(_, _ mpool.Registration) error { return verbs.Load() }

// Read fails as [Connect] does.
func (*Link) Read(_, _ mpool.Registration) error { return verbs.Load() }

// Send fails as [Connect] does.
func (*Link) Send(_, _ mpool.Registration) error { return verbs.Load() }

// Close does nothing.
func (*Link) Close() error { return nil }
