// Package exported compares the public packages' API with testdata/released.txt.
//
// It lists the API itself, because apidiff takes a type that has moved to another
// package behind an alias for a break, and then no longer looks at its members.
package exported
