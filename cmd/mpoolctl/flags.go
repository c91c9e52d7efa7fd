package main

import (
	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/config"
)

// configFlags say which pool a command is about, and how it is configured.
type configFlags struct {
	files   []string
	mca     mcaFlag
	pool    string
	openMPI bool
}

func (f *configFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.files, "config", nil, "read a YAML, TOML, JSON or MCA `FILE`; a later one wins")
	flags.Var(&f.mca, "mca", "set a parameter, over files and the environment; may be repeated")
	flags.BoolVar(&f.openMPI, "open-mpi", false, "also read OMPI_MCA_* and Open MPI's mca-params.conf files")
	flags.StringVar(&f.pool, "pool", "", "use the pool called `NAME` instead of the default one")
}

// load reads the files, the environment and --mca.
func (f *configFlags) load() (*config.Config, error) {
	sources := []config.Source{config.Env()}
	if f.openMPI {
		sources = append(sources, config.OpenMPI())
	}
	for _, file := range f.files {
		sources = append(sources, config.File(file))
	}
	for _, pair := range f.mca {
		sources = append(sources, config.Set(pair.key, pair.value))
	}
	return config.Load(sources...)
}

// set gives a value to a parameter of the chosen pool.
func (f *configFlags) set(param, value string) config.Source {
	if f.pool == "" {
		return config.Set("mpool."+param, value)
	}
	return config.Set("pools."+f.pool+"."+param, value)
}
