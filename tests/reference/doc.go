// Package reference keeps docs/parameters.md equal to what the components and
// the shipped plugins declare. "make parameters" rewrites the page.
package reference
