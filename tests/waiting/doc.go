// Package waiting tests AllocContext on each allocator: whom it serves and when, and that
// pools work with testing/synctest.
package waiting
