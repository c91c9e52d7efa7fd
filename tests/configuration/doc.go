// Package configuration tests config files against the real components, and what
// a program that imports one of them links.
package configuration
