// Mpool-plugin-file supplies a pool with regions in nameless files on a chosen file
// system, such as NVMe scratch, DAX or hugetlbfs. A host starts it: see
// docs/plugins.md.
package main

import (
	"log"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func main() {
	log.SetFlags(0)
	err := plugin.Serve(plugin.Plugin{
		Name:     "file",
		Help:     "regions in nameless files on a chosen file system",
		Priority: 10,
		Params: []param.Param{
			{Name: "file.dir", Type: param.String, Help: "an absolute directory on the file system to use"},
		},
		Available: available,
		Open:      open,
	})
	if err != nil {
		log.Fatal(err)
	}
}
