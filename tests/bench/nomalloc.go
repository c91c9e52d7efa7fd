//go:build !cgo

package bench

const haveMalloc = false

func malloc(int) []byte { return nil }

func free([]byte) {}
