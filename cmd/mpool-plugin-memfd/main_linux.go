// Mpool-plugin-memfd supplies a pool with sealed memfd regions under a quota, and
// can keep them in RAM under its own memlock limit. A host starts it: see
// docs/plugins.md.
package main

import (
	"log"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func main() {
	log.SetFlags(0)
	err := plugin.Serve(plugin.Plugin{
		Name:     "memfd",
		Help:     "sealed memfd regions under a quota",
		Priority: 20,
		Params: []param.Param{
			{Name: "memfd.quota", Type: param.Size, Default: "0", Help: "the most that the pool holds, rounded down to 64 KiB; 0 for no limit"},
			{Name: "memfd.pin", Type: param.Bool, Default: "false", Help: "have the plugin lock every region in RAM"},
		},
		Available: available,
		Open:      open,
	})
	if err != nil {
		log.Fatal(err)
	}
}

func open(v param.Values) (plugin.Provider, error) {
	p := provider{quota: v.Size("memfd.quota")}
	if v.Bool("memfd.pin") {
		return struct {
			provider
			base.Registrar
		}{p, base.Mlock()}, nil
	}
	return p, nil
}
