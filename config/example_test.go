package config_test

import (
	"fmt"
	"log"

	"github.com/mcapool/mcapool/config"
)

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
