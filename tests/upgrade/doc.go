// Package upgrade tests this release against real programs of the last one, which it
// builds from the repository's history.
package upgrade
