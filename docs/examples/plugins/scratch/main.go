// Scratch is the manual's plugin, which supplies regions in temporary files.
package main

import (
	"errors"
	"log"
	"os"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool/plugin"
)

type scratch struct{ dir string }

func (s scratch) Map(size int) (plugin.Region, error) {
	file, err := os.CreateTemp(s.dir, "scratch")
	if err != nil {
		return plugin.Region{}, err
	}
	if err := errors.Join(os.Remove(file.Name()), file.Truncate(int64(size))); err != nil {
		return plugin.Region{}, errors.Join(err, file.Close())
	}
	return plugin.Region{File: file}, nil
}

func (scratch) Unmap(r plugin.Region) error { return r.File.Close() }

func main() {
	if err := plugin.Serve(plugin.Plugin{
		Name:   "scratch",
		Help:   "regions in temporary files",
		Params: []param.Param{{Name: "scratch.dir", Type: param.String, Default: "/tmp", Help: "where the files are"}},
		Open:   func(v param.Values) (plugin.Provider, error) { return scratch{v.String("scratch.dir")}, nil },
	}); err != nil {
		log.Fatal(err)
	}
}
