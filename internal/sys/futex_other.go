//go:build !linux

package sys

import "time"

// Only a shared pool calls these, and it cannot be opened here.

// FutexWait returns at once.
func FutexWait(uintptr, uint32, time.Duration) {}

// FutexWake does nothing.
func FutexWake(uintptr) {}

// RobustFutex leaves the word zero.
func RobustFutex(*uint32) (stop func()) { return func() {} }

// Yield does nothing.
func Yield() {}
