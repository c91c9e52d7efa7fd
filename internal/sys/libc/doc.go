// Package libc makes the few calls that a program with a C library must make
// through it. Without cgo they are plain system calls.
//
// UCX, Open MPI and libfabric cache registrations by address, and learn that the
// pages there have changed by hooking the C library's munmap and madvise. After a
// raw system call their devices would go on using the old pages.
package libc
