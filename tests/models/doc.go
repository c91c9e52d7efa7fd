// Package models has spin check the lock-free protocols of the queues and the names: every order
// of a few peers' steps, with a death allowed at each.
//
// The models are written in Promela, and lie beside the code: internal/mq/testdata and
// internal/names/testdata. Start with internal/peer/testdata/peers.pml. Each says what it leaves out.
// Nothing ties them to the Go code, so whoever changes a protocol must change its model.
//
// "make models" adds the larger cases, which take minutes. A failure ends with the steps that led to it.
package models
