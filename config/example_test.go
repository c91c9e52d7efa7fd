package config_test

import (
	"fmt"
	"log"

	"github.com/mcapool/mcapool/config"
)

func ExampleLoad() {
	// Set wins over the file, whatever their order here.
	cfg, err := config.Load(config.Set("pools.frames.sm.size", "1G"), config.File("testdata/v1/pools.yaml"))
	if err != nil {
		log.Fatal(err)
	}
	v, err := cfg.Resolve("frames", config.Param{Name: "sm.size", Type: config.Size}, config.Param{Name: "sm.persist", Type: config.Bool})
	if err != nil {
		log.Fatal(err)
	}
	for _, s := range v.Settings() {
		fmt.Printf("%s = %s (%v)\n", s.Name, s.Value, s.Origin)
	}
	// Output:
	// sm.size = 1G (Set pools.frames.sm.size)
	// sm.persist = yes (testdata/v1/pools.yaml:13)
}

func ExampleConfig_Resolve() {
	cfg, err := config.Load(config.Set("mpool_sm_size", "1.5k"))
	if err != nil {
		log.Fatal(err)
	}
	v, err := cfg.Resolve("frames", config.Param{Name: "sm.size", Type: config.Size, Default: "64M"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(v.Size("sm.size"), "from", v.Origin("sm.size"))
	// Output: 1536 from Set mpool_sm_size
}
