//go:build !linux && !darwin

package stdio

// Reserve has nothing to do where no pool can be opened.
func Reserve() error { return nil }
