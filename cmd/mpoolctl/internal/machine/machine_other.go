//go:build !linux

package machine

import "github.com/mcapool/mcapool/config"

func (*Report) examine(config.Values) {}
