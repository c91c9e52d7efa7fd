// Package qp connects two reliable queue pairs of one process, so that the demo
// and the tests can move bytes with a pool's keys. It does one operation at a
// time, and is no transport.
package qp
