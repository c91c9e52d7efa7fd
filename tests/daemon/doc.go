// Package daemon tests pools in a process that has closed its standard descriptors,
// or that may start no more threads.
package daemon
