// Package install tests the ways in docs/installation.md, outside the checkout.
// It tests what is committed at HEAD, since that is what a user would get.
package install
