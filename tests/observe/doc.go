// Package observe tests mpool.Observe on real pools, which the tests of package
// mpool are too light to import.
package observe
