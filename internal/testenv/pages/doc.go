// Package pages asks the kernel, for tests, how large a buffer's pages are and
// where they lie. It shares no code with what it checks.
package pages
