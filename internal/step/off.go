//go:build !mcapool_steps

package step

// Point marks a step. Without the tag it compiles to nothing.
func Point() {}
