// Package clock reads the wall clock cheaply, for times that need only be right to a millisecond.
package clock
