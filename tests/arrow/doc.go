// Package arrow tests the Arrow allocator against arrow-go, and passes record batches
// between arrow-go and pyarrow. It is a module of its own so that the library does not
// depend on Arrow.
//
// The tests use the first of $PYTHON, python3 and /usr/bin/python3 that has pyarrow.
package arrow
