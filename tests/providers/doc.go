// Package providers tests the shipped plugins, and the one in the manual, as real processes.
package providers
