// This is the manual's main_test.go. It needs the built plugin beside it, so
// tests/providers runs it under that name, in a module of its own.

package main

import (
	"path/filepath"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func TestConformance(t *testing.T) {
	path, err := filepath.Abs("mpool-plugin-scratch")
	if err != nil {
		t.Fatal(err)
	}
	mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
		pool, err := plugin.Open(plugin.Options{Path: path, Size: size})
		if err != nil {
			t.Fatal(err)
		}
		return pool
	}})
}
