//go:build !linux

package main

import "github.com/spf13/cobra"

// segmentCommands is empty where there are no shared pools.
func segmentCommands() []*cobra.Command { return nil }
