// Package libc does what differs in a program that has a C library: it tells the
// library's hooks of pages that go, and leaves the library its threads' robust lists.
// Without cgo it needs no C.
package libc
