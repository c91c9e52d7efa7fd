package pflags_test

import (
	"fmt"
	"log"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/config/pflags"
)

func TestOtherProgramsDoNotLinkPflag(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../../registry").CombinedOutput()
	if err != nil || strings.Contains(string(out), "spf13/pflag") {
		t.Errorf("%v\n%s", err, out)
	}
}

func ExampleSource() {
	set := pflag.NewFlagSet("app", pflag.ExitOnError)
	set.String("mpool-sm-size", "", "the size of the shared pool")
	if err := set.Parse([]string{"--mpool-sm-size", "1G"}); err != nil {
		log.Fatal(err)
	}
	cfg, err := config.Load(config.Env(), pflags.Source(set))
	if err != nil {
		log.Fatal(err)
	}
	v, err := cfg.Resolve("", config.Param{Name: "sm.size", Type: config.Size})
	fmt.Println(v.Size("sm.size"), v.Origin("sm.size"), err)
	// Output: 1073741824 flag --mpool-sm-size <nil>
}
