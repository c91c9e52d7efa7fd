// Package components tests anon and hugepage as a configuration selects them.
package components
