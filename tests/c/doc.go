// Package c tests the C library with the programs in testdata, and holds it to its ABI.
//
// For a longer run: go test ./tests/c -run 'TheLibrary/(random|fork_load)' -calls 5000000 -seed 2 -forks 1000
package c
